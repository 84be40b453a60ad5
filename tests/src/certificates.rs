//! A private certificate authority for the TLS tests.

use std::{fs, path::PathBuf, sync::LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};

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

/// Trusts the system's authorities, and that of the tests.
pub fn trusting_all() -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.add(CertificateDer::from_pem_file(&shared().ca).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth()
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
