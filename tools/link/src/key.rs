// SPDX-License-Identifier: MIT OR Apache-2.0

//! The secret that a board and its hosts share, as text, as a file, and as what is derived from it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::str::FromStr;

use hex::FromHex;
use quinn::ConnectionId;
use ring::rand::{SystemRandom, generate};
use ring::{hkdf, hmac};
use subtle::ConstantTimeEq;

/// Longer than any key, however it is spaced out.
const MAX_FILE_SIZE: u64 = 4096;
const NONCE_SIZE: usize = 8;
/// With the nonce, as long as a connection ID can be.
const TAG_SIZE: usize = 12;

/// Why there is no key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text is something else.
    #[error("not a key: expected the 64 hexadecimal digits that `rprofd serve` writes")]
    Malformed,
    /// The file cannot be read or made.
    #[error(transparent)]
    File(#[from] io::Error),
}

/// 256 random bits. It does not implement `Debug`, so that no message can hold it.
#[derive(Clone)]
pub struct Key([u8; 32]);

impl Key {
    /// Makes a new key.
    pub fn generate() -> Self {
        Self(random())
    }

    /// Reads a key file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut text = Vec::new();
        File::open(path)?
            .take(MAX_FILE_SIZE)
            .read_to_end(&mut text)?;
        String::from_utf8_lossy(&text).parse()
    }

    /// Makes a key file that only its owner can read. It appears whole, and replaces nothing.
    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        writeln!(file, "{}", hex::encode(self.0))?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path).map_err(io::Error::from)?;
        Ok(())
    }

    /// An independent secret for one purpose.
    pub(crate) fn derive(&self, purpose: &str) -> [u8; 32] {
        let mut secret = [0; 32];
        hkdf::Salt::new(hkdf::HKDF_SHA256, b"rprof")
            .extract(&self.0)
            .expand(&[purpose.as_bytes()], hkdf::HKDF_SHA256)
            .and_then(|material| material.fill(&mut secret))
            .expect("the secret is as long as the hash");
        secret
    }

    /// A first connection ID that only a key holder can make.
    ///
    /// It lets the agent turn strangers away before it spends memory or a handshake on them.
    /// It proves nothing, as it travels in the clear: access rests on TLS alone.
    pub(crate) fn ticket(&self) -> ConnectionId {
        self.ticket_with(&random::<NONCE_SIZE>())
    }

    pub(crate) fn made(&self, ticket: &ConnectionId) -> bool {
        let nonce = ticket.first_chunk();
        nonce.is_some_and(|nonce| self.ticket_with(nonce).ct_eq(ticket).into())
    }

    fn ticket_with(&self, nonce: &[u8; NONCE_SIZE]) -> ConnectionId {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.derive("ticket"));
        let tag = hmac::sign(&key, nonce);
        ConnectionId::new(&[nonce, &tag.as_ref()[..TAG_SIZE]].concat())
    }
}

fn random<const N: usize>() -> [u8; N] {
    let bytes = generate(&SystemRandom::new());
    bytes.expect("the kernel has random numbers").expose()
}

/// Letter case, white space and a byte-order mark do not matter.
impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}');
        let digits: String = text.split_whitespace().collect();
        FromHex::from_hex(digits)
            .map(Self)
            .map_err(|_| Error::Malformed)
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    #[test]
    fn a_key_reads_the_same_however_it_is_typed() {
        let clean: Key = "0a1B".repeat(16).parse().unwrap();
        let typed = format!("\u{feff}\r\n {}\r\n\r\n", "0A1b ".repeat(16));
        assert_eq!(typed.parse::<Key>().unwrap().0, clean.0);
        for text in [
            String::new(),
            "0a".repeat(31),
            "0a".repeat(33),
            "x".repeat(64),
        ] {
            assert!(matches!(text.parse::<Key>(), Err(Error::Malformed)));
        }
    }

    #[test]
    fn a_key_file_is_private_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let (key, path) = (Key::generate(), folder.path().join("key"));
        key.write(&path).unwrap();
        assert!(Key::generate().write(&path).is_err());
        assert_eq!(Key::read(&path).unwrap().0, key.0);
        let mode = fs::metadata(&path).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_ticket_holds_for_one_key() {
        let key = Key::generate();
        assert!(key.made(&key.ticket()));
        assert_ne!(key.ticket(), key.ticket());
        assert!(!key.made(&Key::generate().ticket()));
        assert!(!key.made(&ConnectionId::new(&key.ticket()[..NONCE_SIZE])));
    }
}
