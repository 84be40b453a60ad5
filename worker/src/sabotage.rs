//! Deliberate faults, which prove that the tests would notice them. A release build has none.

/// Whether this is a debug build and `AUDITORIUM_SABOTAGE` names `fault`.
pub fn is_on(fault: &str) -> bool {
    cfg!(debug_assertions) && std::env::var("AUDITORIUM_SABOTAGE").is_ok_and(|named| named == fault)
}
