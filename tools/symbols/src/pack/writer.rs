// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes the answers that a library has given as packets of the host's stream.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use rprof_wire::bytes::Writer;
use rprof_wire::packed::{MAX_PIECE, Packer, Record, table};

use crate::elf::Segment;
use crate::unwind::Table;
use crate::{Detail, Fde, Frame, JitFunction, LinkAddress, Object, Process, lock};

/// The pack of these objects and JIT functions: the same bytes for the same answers.
pub(crate) fn write<'a>(
    objects: impl Iterator<Item = &'a Arc<Object>>,
    jit_functions: &BTreeSet<(Process, JitFunction)>,
) -> Vec<u8> {
    let mut pack = Pack::default();
    for (id, object) in (1..).zip(objects) {
        pack.object(id, object);
    }
    for (process, function) in jit_functions {
        let name = pack.blob(function.name.as_bytes());
        pack.packer.add(&Record::Jit {
            session: process.session.into(),
            pid: process.pid.into(),
            inner_pid: process.inner_pid.into(),
            process_start: process.start,
            start: function.start,
            length: function.length,
            name,
        });
    }
    pack.packer.finish()
}

#[derive(Default)]
struct Pack {
    packer: Packer,
    blobs: HashMap<Vec<u8>, u64>,
}

impl Pack {
    /// The number of a blob, which is written if it is new.
    fn blob(&mut self, bytes: &[u8]) -> u64 {
        if bytes.is_empty() {
            return 0;
        }
        if let Some(&id) = self.blobs.get(bytes) {
            return id;
        }
        let (id, length) = (self.blobs.len() as u64 + 1, bytes.len() as u64);
        self.blobs.insert(bytes.into(), id);
        for (offset, bytes) in (0..).step_by(MAX_PIECE).zip(bytes.chunks(MAX_PIECE)) {
            self.packer.add(&Record::Blob {
                id,
                length,
                offset,
                bytes,
            });
        }
        id
    }

    fn text(&mut self, text: &Option<Arc<str>>) -> u64 {
        self.blob(text.as_deref().unwrap_or_default().as_bytes())
    }

    fn object(&mut self, id: u64, object: &Object) {
        let fingerprint = match (&object.identity.build_id[..], &object.found.image) {
            ([], Some(image)) => image.fingerprint(),
            _ => object.packed.fingerprint,
        };
        let record = Record::Object {
            id,
            build_id: self.blob(&object.identity.build_id),
            size: object.identity.size,
            path: self.blob(object.identity.path()),
            fingerprint: fingerprint.into(),
            machine: object.machine().into(),
            entry: object.entry().map_or(0, |entry| entry.0),
        };
        self.packer.add(&record);
        for &Segment {
            offset,
            address,
            length,
        } in &object.segments
        {
            self.packer.add(&Record::Segment {
                object: id,
                offset,
                address,
                length,
            });
        }

        let asked = object
            .asked
            .as_ref()
            .map(|it| lock(it).clone())
            .unwrap_or_default();
        let (mut functions, mut entries) = (BTreeSet::new(), BTreeSet::new());
        for address in asked.addresses {
            let named = object.function(address).filter(|it| it.name.is_some());
            if let Some(function) = named.filter(|it| functions.insert((it.start, it.length))) {
                let (start, length, name) =
                    (function.start.0, function.length, self.text(&function.name));
                self.packer.add(&Record::Function {
                    object: id,
                    start,
                    length,
                    name,
                });
            }
            self.place(id, address, object.frames(address, Detail::Lines));
            if let Some(fde) = object
                .fde(address)
                .filter(|it| entries.insert(it.range().start))
            {
                self.unwind(id, &fde);
            }
        }
        self.code(id, object, asked.code);
    }

    /// Writes the instructions in `ranges`, each once.
    fn code(&mut self, id: u64, object: &Object, ranges: BTreeSet<(u64, u64)>) {
        let mut runs: Vec<(u64, Vec<u8>)> = Vec::new();
        for (start, end) in ranges {
            let code = object
                .code(LinkAddress(start), (end - start) as usize)
                .unwrap_or_default();
            match runs.last_mut() {
                Some((first, run)) if start - *first <= run.len() as u64 => {
                    let known = run.len() - (start - *first) as usize;
                    run.extend(code.iter().skip(known));
                }
                _ => runs.push((start, code.into())),
            }
        }
        for (address, run) in runs {
            let code = self.blob(&run);
            self.packer.add(&Record::Code {
                object: id,
                address,
                code,
            });
        }
    }

    fn place(&mut self, object: u64, LinkAddress(address): LinkAddress, frames: Vec<Frame>) {
        if let []
        | [
            Frame {
                file: None,
                line: None,
                ..
            },
        ] = frames[..]
        {
            return;
        }
        let mut buffer = [0; MAX_PIECE];
        let mut out = Writer::at(&mut buffer, 0);
        for frame in &frames {
            out.number(self.text(&frame.name));
            out.number(self.text(&frame.file));
            out.number(frame.line.unwrap_or(0).into());
        }
        let length = out.position();
        if let Some(frames) = buffer.get(..length) {
            self.packer.add(&Record::Place {
                object,
                address,
                frames,
            });
        }
    }

    fn unwind(&mut self, object: u64, fde: &Fde<'_>) {
        let Some((table, address, bytes)) = fde.alone() else {
            return;
        };
        let record = Record::Unwind {
            object,
            start: fde.entry().initial_address(),
            length: fde.entry().len(),
            table: match table {
                Table::Eh => table::EH_FRAME,
                Table::Debug => table::DEBUG_FRAME,
            },
            address,
            entries: self.blob(&bytes),
        };
        self.packer.add(&record);
    }
}
