// SPDX-License-Identifier: MIT OR Apache-2.0

//! Mutual TLS 1.3 with raw public keys (RFC 7250), which have no dates for a board's clock to fail.
//!
//! Each end derives both ends' Ed25519 keys from the shared key: it signs with its own, and
//! accepts no other peer than the one that it derived.

mod provider;

use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{ring::sign::any_eddsa_type, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig,
    SignatureScheme,
};

use crate::key::Key;
use provider::{SIGNATURES, provider};

/// Changes when the messages change in a way that an older end cannot refuse cleanly.
const PROTOCOL: &[u8] = b"rprof/1";

/// What stands before the seed in an Ed25519 private key's PKCS #8 form (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

const VALID: &str = "the provider has what TLS 1.3 and QUIC need";

pub(crate) fn board(key: &Key) -> QuicServerConfig {
    let config = server(identity(key, "board"), identity(key, "host"));
    config.try_into().expect(VALID)
}

pub(crate) fn host(key: &Key) -> QuicClientConfig {
    let config = client(identity(key, "host"), identity(key, "board"));
    config.try_into().expect(VALID)
}

fn server(own: Arc<CertifiedKey>, peer: Arc<CertifiedKey>) -> ServerConfig {
    let own = AlwaysResolvesServerRawPublicKeys::new(own);
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .expect(VALID)
        .with_client_cert_verifier(Arc::new(Pinned(peer)))
        .with_cert_resolver(Arc::new(own));
    config.alpn_protocols = vec![PROTOCOL.into()];
    config.ignore_client_order = true;
    config.send_tls13_tickets = 0;
    config
}

fn client(own: Arc<CertifiedKey>, peer: Arc<CertifiedKey>) -> ClientConfig {
    let own = AlwaysResolvesClientRawPublicKeys::new(own);
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .expect(VALID)
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pinned(peer)))
        .with_client_cert_resolver(Arc::new(own));
    config.alpn_protocols = vec![PROTOCOL.into()];
    config.resumption = Resumption::disabled();
    config
}

fn identity(key: &Key, end: &str) -> Arc<CertifiedKey> {
    let document = [PKCS8_PREFIX, &key.derive(end)].concat();
    let private = any_eddsa_type(&document.into()).expect("any 32 bytes are a seed");
    let public = private.public_key().expect("ring gives the public key");
    Arc::new(CertifiedKey::new(vec![public.to_vec().into()], private))
}

/// The one peer that is accepted.
#[derive(Debug)]
struct Pinned(Arc<CertifiedKey>);

impl Pinned {
    fn check(&self, offered: &CertificateDer<'_>) -> Result<(), Error> {
        match self.0.cert.first() == Some(offered) {
            true => Ok(()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }
}

/// The methods that the two verifier traits have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            public_key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let public_key = public_key.as_ref().into();
            verify_tls13_signature_with_raw_key(message, &public_key, signature, &SIGNATURES)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            SIGNATURES.supported_schemes()
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Pinned {
    verify_signatures!();

    fn verify_server_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(offered)
            .map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Pinned {
    verify_signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(offered)
            .map(|()| ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use rustls::{ClientConnection, Connection, ServerConnection};

    use super::*;

    fn handshake(client: ClientConfig, server: ServerConfig) -> Result<(), Error> {
        let name = "board".try_into().unwrap();
        let mut from = Connection::from(ClientConnection::new(client.into(), name)?);
        let mut to = Connection::from(ServerConnection::new(server.into())?);
        while from.is_handshaking() || to.is_handshaking() {
            let mut flight = Vec::new();
            from.write_tls(&mut flight).unwrap();
            to.read_tls(&mut &flight[..]).unwrap();
            to.process_new_packets()?;
            (from, to) = (to, from);
        }
        Ok(())
    }

    #[test]
    fn each_end_must_prove_its_own_key() {
        let key = Key::generate();
        let [host, board, stranger] = ["host", "board", "stranger"].map(|end| identity(&key, end));
        let as_host = |own: &Arc<_>| client(Arc::clone(own), board.clone());
        let as_board = |own: &Arc<_>| server(Arc::clone(own), host.clone());
        // Knows the right public key, but not the private one.
        let posing_as = |real: &CertifiedKey| {
            Arc::new(CertifiedKey::new(real.cert.clone(), stranger.key.clone()))
        };

        handshake(as_host(&host), as_board(&board)).unwrap();
        for (caller, callee) in [
            (&stranger, &board),
            (&posing_as(&host), &board),
            (&board, &board),
            (&host, &stranger),
            (&host, &posing_as(&board)),
        ] {
            let outcome = handshake(as_host(caller), as_board(callee));
            assert!(
                matches!(outcome, Err(Error::InvalidCertificate(_))),
                "{outcome:?}"
            );
        }
    }
}
