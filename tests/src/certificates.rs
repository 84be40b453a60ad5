//! A private certificate authority for the TLS tests.

use std::{fs, path::PathBuf, sync::LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::process::scratch;

/// The paths of PEM files.
pub struct Certificates {
    /// The authority.
    pub ca: String,
    /// A certificate for `localhost` and `127.0.0.1`, followed by its key.
    pub server: String,
    /// A certificate for the user `guest`, followed by its key.
    pub client: String,
}

/// The one set of this process.
pub fn shared() -> &'static Certificates {
    static SHARED: LazyLock<Certificates> = LazyLock::new(|| {
        let folder: PathBuf = scratch("certificates");
        let write = |name: &str, text: String| {
            fs::write(folder.join(name), text).unwrap();
            folder.join(name).display().to_string()
        };
        let named = |common_name: &str| {
            let mut parameters = CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
            parameters.distinguished_name.push(DnType::CommonName, common_name);
            parameters
        };
        let mut authority = named("test authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let issue = |common_name: &str| {
            let key = KeyPair::generate().unwrap();
            let certificate = named(common_name).signed_by(&key, &issuer).unwrap();
            write(&format!("{common_name}.pem"), certificate.pem() + &key.serialize_pem())
        };
        Certificates { ca: write("ca.pem", issuer.pem()), server: issue("localhost"), client: issue("guest") }
    });
    &SHARED
}
