// SPDX-License-Identifier: GPL-2.0

//! A timer for each of some CPUs, which runs whenever its CPU is online.
//!
//! The owner starts and stops timers by IPI, which no real-time task can block. The hotplug
//! callbacks run only when a CPU really comes or goes: without them, the timer of a CPU that goes
//! offline would migrate to another, pinned or not.
//!
//! The CPU hotplug lock serialises the two. The owner holds it for reading, and the hotplug core
//! holds it for writing while it calls the callbacks.

use core::{cell::UnsafeCell, marker::PhantomPinned, mem::transmute};

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::{bindings, container_of, sync::Arc, types::Opaque};

use super::gate::Gate;
use super::timer::{Tick, Timer};
use super::{compat, platform, shim};

/// The state of a timer that is told when it stops.
pub(crate) trait CpuTick: Tick {
    /// The timer has stopped, perhaps for long. Context: the timer's CPU, with the limits of
    /// [`Tick::tick`].
    fn pause(&mut self);
}

/// # Invariants
///
/// `is_running` is set exactly when `timer` is running. It then runs on `cpu`, which has not passed
/// the hotplug state on its way offline. Only then is `gate` open.
struct Slot<T> {
    cpu: u32,
    timer: Timer<T>,
    gate: Arc<Gate<T>>,
    is_running: bool,
}

impl<T: CpuTick> Slot<T> {
    /// # Safety
    ///
    /// Must run on `self.cpu`, which must not go offline without a call of [`Slot::stop`].
    unsafe fn start(&mut self) {
        self.timer.start();
        self.is_running = true;
        // SAFETY: This is the gate's CPU, as in `stop`, and the state of a running timer belongs to
        // whatever runs there with interrupts off.
        unsafe { self.gate.open(self.timer.state()) };
    }

    /// # Safety
    ///
    /// Must run on `self.cpu`.
    unsafe fn stop(&mut self) {
        self.gate.shut();
        self.timer.stop().pause();
        self.is_running = false;
    }

    /// Calls `function` on `self.cpu` with interrupts off, and waits until it returns. Does nothing
    /// if that CPU is offline.
    fn call_on_cpu<F: FnMut(&mut Self) + Send>(&mut self, mut function: F) {
        /// # Safety
        ///
        /// `call` must point to the pair that `call_on_cpu` makes.
        unsafe extern "C" fn trampoline<S, F: FnMut(&mut S)>(call: *mut c_void) {
            // SAFETY: `call_on_cpu` lends the pair, and waits until this returns.
            let (slot, function) = unsafe { &mut *call.cast::<(&mut S, &mut F)>() };
            function(slot);
        }

        let cpu = self.cpu as c_int;
        let mut call = (self, &mut function);
        // SAFETY: Both halves of `call` can be sent, and this waits for `trampoline` to return.
        unsafe {
            bindings::smp_call_function_single(
                cpu,
                Some(trampoline::<Self, F>),
                (&raw mut call).cast(),
                compat::flag(true),
            )
        };
    }
}

/// What the CPU hotplug lock protects.
struct State<T> {
    slots: KVVec<Slot<T>>,
    /// Whether a CPU that comes online starts its timer.
    is_enabled: bool,
}

impl<T: CpuTick> State<T> {
    fn stop_all(&mut self) {
        self.is_enabled = false;
        for slot in self.slots.iter_mut().filter(|slot| slot.is_running) {
            // SAFETY: This runs on the slot's CPU.
            slot.call_on_cpu(|slot| unsafe { slot.stop() });
        }
    }
}

struct Instance<T> {
    node: Opaque<bindings::hlist_node>,
    state: UnsafeCell<State<T>>,
    _pinned: PhantomPinned,
}

/// # Invariants
///
/// `instance.node` is the one instance of `hotplug_state`. `instance.state` belongs to the
/// callbacks of that state, or to the owner while it holds the CPU hotplug lock.
pub(crate) struct CpuTimers<T: CpuTick> {
    instance: Pin<KBox<Instance<T>>>,
    hotplug_state: bindings::cpuhp_state,
    gates: KVVec<Arc<Gate<T>>>,
}

// SAFETY: Hotplug states may be set up and removed from any thread, and timers can be sent.
unsafe impl<T: CpuTick> Send for CpuTimers<T> {}

impl<T: CpuTick> CpuTimers<T> {
    /// Makes stopped timers from CPUs' numbers and their states. Context: may sleep.
    pub(crate) fn new(states: KVVec<(u32, T)>) -> Result<Self> {
        let (mut slots, mut gates) = (KVVec::new(), KVVec::new());
        for (cpu, state) in states {
            let gate = Arc::new(Gate::new(cpu), platform::gfp())?;
            gates.push(gate.clone(), platform::gfp())?;
            let slot = Slot {
                cpu,
                timer: Timer::new(state)?,
                gate,
                is_running: false,
            };
            slots.push(slot, platform::gfp())?;
        }
        let instance = Instance {
            node: Opaque::zeroed(),
            state: UnsafeCell::new(State {
                slots,
                is_enabled: false,
            }),
            _pinned: PhantomPinned,
        };
        let instance = KBox::pin(instance, platform::gfp())?;

        // Invoking the callbacks would wait for the SCHED_OTHER hotplug thread of every CPU.
        let invoke = false;
        // SAFETY: The name is static, and `drop` removes the state before the callbacks go away.
        // CAST: A state with instances keeps, and calls, its callbacks with their own type.
        let hotplug_state = unsafe {
            bindings::__cpuhp_setup_state(
                bindings::cpuhp_state_CPUHP_AP_ONLINE_DYN,
                c"rust_profiler:online".as_char_ptr(),
                invoke,
                Some(transmute::<Callback, PlainCallback>(Self::handle_online)),
                Some(transmute::<Callback, PlainCallback>(Self::handle_offline)),
                true,
            )
        };
        to_result(hotplug_state)?;
        // SAFETY: The state takes instances. The node is pinned, and `drop` removes it. Without
        // `invoke` this cannot fail.
        unsafe { bindings::__cpuhp_state_add_instance(hotplug_state, instance.node.get(), invoke) };
        // INVARIANT: The node was added just above.
        Ok(Self {
            instance,
            hotplug_state,
            gates,
        })
    }

    /// The CPUs, in the order of [`CpuTimers::for_each`].
    pub(crate) fn cpus(&self) -> impl Iterator<Item = u32> + '_ {
        self.gates.iter().map(|gate| gate.cpu())
    }

    /// The way to a CPU's state for its other interrupts.
    pub(crate) fn gate(&self, cpu: u32) -> Option<Arc<Gate<T>>> {
        self.gates.iter().find(|gate| gate.cpu() == cpu).cloned()
    }

    /// Runs the timers of the CPUs that are online, now and later, after lending `change` each
    /// state while none runs. Context: may sleep.
    pub(crate) fn restart(&mut self, mut change: impl FnMut(&mut T) + Send) -> Result {
        self.with_hotplug_lock(|state| {
            state.stop_all();
            for slot in state.slots.iter_mut() {
                change(slot.timer.stop());
            }
            state.is_enabled = true;
            for slot in state.slots.iter_mut() {
                // A CPU that is held at an intermediate hotplug state is online but not active.
                // SAFETY: The number is that of a present CPU.
                if unsafe { shim::rp_cpu_active(slot.cpu) } {
                    // SAFETY: This runs on the slot's CPU. An active CPU is above every dynamic
                    // hotplug state, so it calls `handle_offline` before it goes offline.
                    slot.call_on_cpu(|slot| unsafe { slot.start() });
                }
            }
        });
        Ok(())
    }

    /// Stops every timer. Context: may sleep.
    pub(crate) fn stop(&mut self) {
        self.with_hotplug_lock(State::stop_all);
    }

    /// Lends `visit` each CPU's state in turn. It may be run in an interrupt on that CPU, with the
    /// limits of [`Tick::tick`]. Context: may sleep.
    pub(crate) fn for_each<F: FnMut(u32, &mut T) + Send>(&mut self, mut visit: F) {
        self.with_hotplug_lock(|state| {
            for slot in state.slots.iter_mut() {
                if slot.is_running {
                    slot.call_on_cpu(|slot| {
                        // SAFETY: A running timer is on its CPU, where interrupts are off.
                        visit(slot.cpu, unsafe { slot.timer.state_between_ticks() })
                    });
                } else {
                    visit(slot.cpu, slot.timer.stop());
                }
            }
        });
    }

    fn with_hotplug_lock(&mut self, function: impl FnOnce(&mut State<T>)) {
        #[cfg(CONFIG_HOTPLUG_CPU)]
        // SAFETY: This may sleep, and unlocks below.
        unsafe {
            bindings::cpus_read_lock()
        };
        // SAFETY: With the lock, the state is the owner's by the invariant.
        function(unsafe { &mut *self.instance.state.get() });
        #[cfg(CONFIG_HOTPLUG_CPU)]
        // SAFETY: Locked above.
        unsafe {
            bindings::cpus_read_unlock()
        };
    }

    /// Returns the slot of `cpu`, if it has one and the timers are enabled.
    ///
    /// # Safety
    ///
    /// Must be called by a hotplug callback, with its arguments.
    unsafe fn find_enabled_slot<'a>(
        cpu: u32,
        node: *mut bindings::hlist_node,
    ) -> Option<&'a mut Slot<T>> {
        // SAFETY: The node is that of an `Instance<T>`. Callbacks run one at a time, while the
        // hotplug lock is held for writing.
        let state = unsafe {
            let instance = container_of!(Opaque::cast_from(node), Instance<T>, node);
            &mut *(*instance).state.get()
        };
        let slot = state.slots.iter_mut().find(|slot| slot.cpu == cpu)?;
        state.is_enabled.then_some(slot)
    }

    /// # Safety
    ///
    /// Must be called by the hotplug core, which does so in a thread that is bound to `cpu`.
    unsafe extern "C" fn handle_online(cpu: c_uint, node: *mut bindings::hlist_node) -> c_int {
        // SAFETY: This is a hotplug callback.
        if let Some(slot) = unsafe { Self::find_enabled_slot(cpu, node) } {
            // SAFETY: This runs on `cpu`, and `handle_offline` runs before that goes offline.
            unsafe { slot.start() };
        }
        0
    }

    /// # Safety
    ///
    /// As for [`Self::handle_online`].
    unsafe extern "C" fn handle_offline(cpu: c_uint, node: *mut bindings::hlist_node) -> c_int {
        // SAFETY: This is a hotplug callback.
        let slot = unsafe { Self::find_enabled_slot(cpu, node) };
        if let Some(slot) = slot.filter(|slot| slot.is_running) {
            // SAFETY: This runs on `cpu`.
            unsafe { slot.stop() };
        }
        0
    }
}

type Callback = unsafe extern "C" fn(c_uint, *mut bindings::hlist_node) -> c_int;
type PlainCallback = unsafe extern "C" fn(c_uint) -> c_int;

impl<T: CpuTick> Drop for CpuTimers<T> {
    fn drop(&mut self) {
        self.stop();
        let node = self.instance.node.get();
        // SAFETY: By the invariant, the node is the state's one instance. Removing it takes the
        // hotplug lock, so no callback is running afterwards.
        unsafe {
            bindings::__cpuhp_state_remove_instance(self.hotplug_state, node, false);
            bindings::__cpuhp_remove_state(self.hotplug_state, false);
        }
    }
}
