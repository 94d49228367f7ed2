// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fuzzes the agent's requests and its replies. An input is a message's kind, then its body.

use fastrand::Rng;
use rprof_link::message::{Reply, Request};

use crate::damage::{awkward, change, coded};
use crate::driver::Target;
use crate::words;

fn message(random: &mut Rng) -> Vec<u8> {
    let mut body = match random.bool() {
        true => words::words(random),
        false => (0..random.u8(..8))
            .flat_map(|_| coded(awkward(0, random)))
            .collect(),
    };
    if random.bool() {
        change(&mut body, random);
    }
    [vec![random.u8(..) & 0x8f], body].concat()
}

fn check(bytes: &[u8]) -> bool {
    let (kind, body) = (bytes[0], &bytes[1..]);
    let (request, reply) = (Request::parse(kind, body), Reply::parse(kind, body));
    assert!(if kind < 0x80 {
        reply.is_none()
    } else {
        request.is_none()
    });
    // No data would read as the end of an answer.
    assert_ne!(reply, Some(Reply::Data(&[])));
    match request {
        Some(Request::Record(text) | Request::Background(text)) => {
            assert_eq!(text.as_bytes(), body);
            words::check(body)
        }
        request => request.is_some() || reply.is_some(),
    }
}

#[test]
fn requests_and_replies() {
    let target = Target {
        name: "messages",
        cases: 10_000,
        make: message,
        check,
    };
    target.fuzz();
}
