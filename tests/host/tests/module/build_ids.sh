# SPDX-License-Identifier: MIT OR Apache-2.0
# The guest's half of build_ids.rs.

spin=/opt/rprof/programs/mapped_spin

cp gnu_note/go_spin /tmp/go_spin
rprofd record -o gnu_note.rprof -- /tmp/go_spin
rm /tmp/go_spin
cp go_note/go_spin /tmp/go_spin
rprofd record -o go_note.rprof -- /tmp/go_spin

rprofd record -o share.rprof -- sh -ec 'for file in copies/*; do mapped_spin $file; done; gnu_note/go_spin'

touch /tmp/slow /tmp/dead
slow_fuse $spin /tmp/slow 1000 >/dev/null
rprofd record -o slow.rprof -- mapped_spin /tmp/slow

# The daemon answers after an hour. The second file is read while the first one's read is blocked.
daemon=$(slow_fuse $spin /tmp/dead 3600000)
rprofd record -o dead.rprof -- sh -ec 'mapped_spin /tmp/dead; mapped_spin copies/0'
rprofd record -o after_dead.rprof -- mapped_spin copies/1
rmmod rust_profiler 2>/dev/null || : >unload_was_refused
kill "$daemon"
until rmmod rust_profiler 2>/dev/null; do
    sleep 0.1
done
