//! Finds the way through encoded values without decoding them.
//!
//! `serde_amqp` recurses as deep as a sender nests its values, and cannot read the start of a message that was cut.

use serde_amqp::Value;

/// The codes of a message's sections.
pub mod section {
    pub const ANNOTATIONS: u64 = 0x72;
    pub const PROPERTIES: u64 = 0x73;
    pub const APPLICATION_PROPERTIES: u64 = 0x74;
    pub const DATA: u64 = 0x75;
    pub const SEQUENCE: u64 = 0x76;
    pub const VALUE: u64 = 0x77;
}

const DESCRIBED: u8 = 0;

/// The values in these bytes. It ends early, with bytes left, at something that is no value.
#[derive(Debug, Clone, Default)]
pub struct Values<'a>(pub &'a [u8]);

/// One value.
#[derive(Debug, Clone, Copy)]
pub struct Encoded<'a> {
    descriptor: &'a [u8],
    /// From its format code on.
    pub raw: &'a [u8],
    /// What follows its code and its size.
    content: &'a [u8],
    /// How many of its bytes lie beyond the end of the input.
    pub missing: usize,
}

impl<'a> Iterator for Values<'a> {
    type Item = Encoded<'a>;

    fn next(&mut self) -> Option<Encoded<'a>> {
        let (descriptor, rest) = match self.0.strip_prefix(&[DESCRIBED]) {
            Some(described) => described.split_at(Encoded::at(described)?.raw.len()),
            None => (&[][..], self.0),
        };
        let value = Encoded { descriptor, ..Encoded::at(rest)? };
        self.0 = &rest[value.raw.len()..];
        Some(value)
    }
}

impl<'a> Encoded<'a> {
    /// The upper half of a format code gives the width of the value, or of its size.
    fn at(bytes: &'a [u8]) -> Option<Self> {
        let (start, size) = match bytes.first()? >> 4 {
            0x4 => (1, 0),
            class @ 0x5..=0x9 => (1, 1 << (class - 0x5)),
            0xa | 0xc | 0xe => (2, usize::from(*bytes.get(1)?)),
            0xb | 0xd | 0xf => (5, u32::from_be_bytes(*bytes[1..].first_chunk()?) as usize),
            _ => return None,
        };
        let raw = &bytes[..bytes.len().min(start + size)];
        Some(Self { descriptor: &[], raw, content: &raw[start..], missing: start + size - raw.len() })
    }

    fn has_code(&self, codes: &[u8]) -> bool {
        self.raw.first().is_some_and(|code| codes.contains(code))
    }

    pub fn descriptor(&self) -> Option<Encoded<'a>> {
        Self::at(self.descriptor)
    }

    /// Which section of a message it is.
    pub fn section(&self) -> Option<u64> {
        let descriptor = self.descriptor()?;
        match descriptor.text() {
            None => descriptor.integer().and_then(|code| code.try_into().ok()),
            Some("amqp:message-annotations:map") => Some(section::ANNOTATIONS),
            Some("amqp:properties:list") => Some(section::PROPERTIES),
            Some("amqp:application-properties:map") => Some(section::APPLICATION_PROPERTIES),
            Some("amqp:data:binary") => Some(section::DATA),
            Some("amqp:amqp-sequence:list") => Some(section::SEQUENCE),
            Some("amqp:amqp-value:*") => Some(section::VALUE),
            Some(_) => Some(0),
        }
    }

    pub fn is_null(&self) -> bool {
        self.has_code(&[0x40])
    }

    /// A string or a symbol.
    pub fn text(&self) -> Option<&'a str> {
        self.has_code(&[0xa1, 0xb1, 0xa3, 0xb3]).then(|| str::from_utf8(self.content).ok())?
    }

    pub fn binary(&self) -> Option<&'a [u8]> {
        self.has_code(&[0xa0, 0xb0]).then_some(self.content)
    }

    /// A value of fixed width.
    pub fn scalar(&self) -> Option<Value> {
        self.raw.first().filter(|&&code| code < 0xa0).and_then(|_| serde_amqp::from_slice(self.raw).ok())
    }

    /// A whole number of any width, or a time in milliseconds since 1970.
    pub fn integer(&self) -> Option<i128> {
        Some(match self.scalar()? {
            Value::Ubyte(number) => number.into(),
            Value::Ushort(number) => number.into(),
            Value::Uint(number) => number.into(),
            Value::Ulong(number) => number.into(),
            Value::Byte(number) => number.into(),
            Value::Short(number) => number.into(),
            Value::Int(number) => number.into(),
            Value::Long(number) => number.into(),
            Value::Timestamp(time) => time.milliseconds().into(),
            _ => return None,
        })
    }

    /// The items of a list, or the keys and values of a map in turn.
    pub fn items(&self) -> Values<'a> {
        let count_width = match self.raw.first() {
            Some(0xc0 | 0xc1) => 1,
            Some(0xd0 | 0xd1) => 4,
            _ => return Values::default(),
        };
        Values(self.content.get(count_width..).unwrap_or_default())
    }

    /// What a map has under this text.
    pub fn get(&self, key: &str) -> Option<Encoded<'a>> {
        self.items().pairs().find(|(own, _)| own.text() == Some(key)).map(|(_, value)| value)
    }
}

impl<'a> Values<'a> {
    pub fn pairs(&mut self) -> impl Iterator<Item = (Encoded<'a>, Encoded<'a>)> {
        std::iter::from_fn(|| self.next().zip(self.next()))
    }

    /// The first such section, if these are the sections of a message.
    pub fn section(mut self, code: u64) -> Option<Encoded<'a>> {
        self.find(|value| value.section() == Some(code))
    }
}
