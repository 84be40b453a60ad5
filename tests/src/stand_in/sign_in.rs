//! Signing in with a token of the tests' token server, which MongoDB Community cannot do.

use mongodb::bson::{Binary, Document, doc, spec::BinarySubtype};

use super::Profile;
use crate::token_server::valid_claims;

const AZURE: &str = "https://ossrdbms-aad.database.windows.net";

/// The token that one connection has shown.
#[derive(Default)]
pub struct SignIn(Option<String>);

impl SignIn {
    /// The answer, unless the command may go on to the database.
    pub fn answer(&mut self, profile: Profile, name: &str, command: &Document) -> Option<Document> {
        let payload = command.get_binary_generic("payload").map(|bytes| Document::from_reader(&bytes[..]).unwrap());
        let (payload, is_azure) = (payload.unwrap_or_default(), profile == Profile::Azure);
        match (name, command.get_str("mechanism").unwrap_or_default()) {
            ("hello" | "ismaster", _) => None,
            ("saslstart", "MONGODB-OIDC") if is_azure => Some(self.accept(payload.get_str("jwt").ok(), AZURE)),
            ("saslstart", "MONGODB-AWS") if !is_azure => {
                let nonce = [&payload.get_binary_generic("r").unwrap()[..], &[7; 32]].concat();
                Some(step(false, doc! {"s": binary(nonce), "h": "sts.amazonaws.com"}.to_vec().unwrap()))
            }
            ("saslcontinue", _) if payload.get_str("a").is_ok_and(|it| it.contains("Credential=ASIAROLE/")) => {
                Some(self.accept(payload.get_str("t").ok(), "aws"))
            }
            _ => match &self.0 {
                None => Some(refusal(13, "Command requires authentication")),
                // Amazon checks a role only when the connection is made.
                Some(token) if is_azure && valid_claims(token).is_none() => Some(refusal(391, "The token has expired")),
                Some(_) => None,
            },
        }
    }

    fn accept(&mut self, token: Option<&str>, audience: &str) -> Document {
        self.0 = token.filter(|token| valid_claims(token).is_some_and(|it| it["aud"] == audience)).map(Into::into);
        if self.0.is_some() { step(true, Vec::new()) } else { refusal(18, "Authentication failed.") }
    }
}

fn step(is_done: bool, payload: Vec<u8>) -> Document {
    doc! {"ok": 1.0, "conversationId": 1, "done": is_done, "payload": binary(payload)}
}

fn binary(bytes: Vec<u8>) -> Binary {
    Binary { subtype: BinarySubtype::Generic, bytes }
}

fn refusal(code: i32, message: &str) -> Document {
    doc! {"ok": 0.0, "code": code, "errmsg": message}
}
