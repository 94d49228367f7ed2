// SPDX-License-Identifier: MIT OR Apache-2.0

//! Gathers the packets of the host's stream, and makes of them what their damage leaves.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rprof_wire::bytes::{Malformed, Reader};
use rprof_wire::packed::{Record, table};
use rprof_wire::packet::{MAX_SIZE, Packet, flag};

use super::Packed;
use crate::elf::Segment;
use crate::identity::as_path;
use crate::intervals::span;
use crate::jit::JitMap;
use crate::unwind::Table;
use crate::{Frame, Identity, JitFunction, LinkAddress, Missing, Process};

/// What all the recordings of a run have packed.
#[derive(Default)]
pub(crate) struct Packs {
    /// The records of packets not yet read, and whether each is the last, by pack and sequence.
    unread: BTreeMap<u32, BTreeMap<u32, (Vec<u8>, bool)>>,
    /// By [`Identity::key`].
    objects: HashMap<Identity, Result<Packed, Missing>>,
    jit_maps: HashMap<Process, JitMap>,
    is_incomplete: bool,
}

/// The blobs and objects of one pack, by their numbers.
#[derive(Default)]
struct Numbered {
    partial: HashMap<u64, Vec<u8>>,
    blobs: HashMap<u64, Arc<[u8]>>,
    texts: HashMap<u64, Arc<str>>,
    objects: HashMap<u64, Identity>,
}

impl Packs {
    pub(crate) fn absorb(&mut self, packet: &Packet<'_>) {
        let header = &packet.header;
        let contents = (packet.records().rest().into(), header.has(flag::LAST));
        self.unread
            .entry(header.session)
            .or_default()
            .insert(header.sequence, contents);
    }

    /// Hands over what is packed about a file.
    pub(crate) fn object(&mut self, identity: &Identity) -> Result<Option<Packed>, Missing> {
        self.read();
        self.objects.remove(&identity.key()).transpose()
    }

    pub(crate) fn jit_map(&mut self, process: &Process) -> Option<JitMap> {
        self.read();
        self.jit_maps.remove(process)
    }

    pub(crate) fn is_incomplete(&mut self) -> bool {
        self.read();
        self.is_incomplete
    }

    fn read(&mut self) {
        for packets in std::mem::take(&mut self.unread).into_values() {
            let end = packets
                .last_key_value()
                .filter(|(_, (_, is_last))| *is_last);
            self.is_incomplete |= end.is_none_or(|(&last, _)| last as usize + 1 != packets.len());
            let mut numbered = Numbered::default();
            for (bytes, _) in packets.values() {
                self.is_incomplete |= self.read_packet(bytes, &mut numbered).is_err();
            }
        }
    }

    fn read_packet(&mut self, bytes: &[u8], numbered: &mut Numbered) -> Result<(), Malformed> {
        let mut records = Reader::new(bytes);
        while let Some(record) = Record::read(&mut records)? {
            // A record that refers to something lost is dropped whole.
            self.is_incomplete |= self.take(record, numbered).is_none();
        }
        Ok(())
    }

    fn take(&mut self, record: Record<'_>, numbered: &mut Numbered) -> Option<()> {
        match record {
            Record::Blob {
                id,
                length,
                offset,
                bytes,
            } => {
                let blob = numbered.partial.entry(id).or_default();
                (blob.len() as u64 == offset).then(|| blob.extend_from_slice(bytes))?;
                if blob.len() as u64 == length {
                    numbered
                        .blobs
                        .insert(id, numbered.partial.remove(&id)?.into());
                }
            }
            Record::Object {
                id,
                build_id,
                size,
                path,
                fingerprint,
                machine,
                entry,
            } => {
                let identity = Identity {
                    build_id: numbered.described(build_id)?,
                    size,
                    path: numbered.described(path)?,
                };
                numbered.objects.insert(id, identity.key());
                self.declare(&identity, fingerprint as u32, machine as u16, entry);
            }
            Record::Segment {
                object,
                offset,
                address,
                length,
            } => {
                let segment = Segment {
                    offset,
                    address,
                    length,
                };
                let segments = &mut self.packed(numbered, object)?.segments;
                if segments.len() < usize::from(u8::MAX) && !segments.contains(&segment) {
                    segments.push(segment);
                }
            }
            Record::Function {
                object,
                start,
                length,
                name,
            } => {
                let name = numbered.text(name)?;
                self.packed(numbered, object)?
                    .functions
                    .add(span(start, length), name);
            }
            Record::Place {
                object,
                address,
                frames,
            } => {
                let frames = numbered.frames(frames)?;
                self.packed(numbered, object)?
                    .places
                    .insert(LinkAddress(address), frames);
            }
            Record::Unwind {
                object,
                start,
                length,
                table,
                address,
                entries,
            } => {
                let table = match table {
                    table::EH_FRAME => Table::Eh,
                    table::DEBUG_FRAME => Table::Debug,
                    _ => return Some(()),
                };
                let table = (table, address, numbered.blob(entries)?);
                self.packed(numbered, object)?
                    .tables
                    .add(span(start, length), table);
            }
            Record::Code {
                object,
                address,
                code,
            } => {
                let code = numbered.blob(code)?;
                let range = span(address, code.len() as u64);
                self.packed(numbered, object)?.code.add(range, code);
            }
            Record::Jit {
                session,
                pid,
                inner_pid,
                process_start,
                start,
                length,
                name,
            } => {
                let process = Process {
                    session: session.try_into().ok()?,
                    pid: pid.try_into().ok()?,
                    inner_pid: inner_pid.try_into().ok()?,
                    start: process_start,
                };
                let name = numbered.text(name)?;
                self.jit_maps
                    .entry(process)
                    .or_default()
                    .insert(JitFunction {
                        start,
                        length,
                        name,
                    });
            }
        }
        Some(())
    }

    fn declare(&mut self, identity: &Identity, fingerprint: u32, machine: u16, entry: u64) {
        let known = self.objects.entry(identity.key()).or_insert_with(|| {
            let mut packed = Packed::default();
            (packed.fingerprint, packed.machine, packed.entry) = (fingerprint, machine, entry);
            Ok(packed)
        });
        if known
            .as_ref()
            .is_ok_and(|known| known.fingerprint != fingerprint)
        {
            let path = as_path(identity.path());
            *known = Err(Missing::Ambiguous {
                one: format!("{} in one recording", path.display()).into(),
                other: "that in another".into(),
            });
        }
    }

    fn packed(&mut self, numbered: &Numbered, object: u64) -> Option<&mut Packed> {
        self.objects
            .get_mut(numbered.objects.get(&object)?)?
            .as_mut()
            .ok()
    }
}

impl Numbered {
    fn blob(&self, id: u64) -> Option<Arc<[u8]>> {
        match id {
            0 => Some([].into()),
            _ => self.blobs.get(&id).cloned(),
        }
    }

    /// A copy of a blob that came from a description, and so fitted in a packet.
    fn described(&self, id: u64) -> Option<Vec<u8>> {
        let blob = self.blob(id).filter(|blob| blob.len() <= MAX_SIZE)?;
        Some(blob.to_vec())
    }

    fn text(&mut self, id: u64) -> Option<Arc<str>> {
        if let Some(text) = self.texts.get(&id) {
            return Some(text.clone());
        }
        let text = String::from_utf8_lossy(&self.blob(id)?).into();
        Some(self.texts.entry(id).or_insert(text).clone())
    }

    fn frames(&mut self, bytes: &[u8]) -> Option<Vec<Frame>> {
        let (mut fields, mut frames) = (Reader::new(bytes), Vec::new());
        while !fields.is_empty() {
            let mut text =
                || Some(Some(self.text(fields.number().ok()?)?).filter(|it| !it.is_empty()));
            frames.push(Frame {
                name: text()?,
                file: text()?,
                line: Some(fields.small().ok()?).filter(|&line| line != 0),
            });
        }
        Some(frames)
    }
}
