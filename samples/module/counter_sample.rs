// SPDX-License-Identifier: GPL-2.0

//! Shows a number of a module's own in recordings: `sample_ticks`, which a timer adds to.

#[path = "../../include/rust_profiler_counters.rs"]
mod counters;

use core::any::TypeId;

use kernel::impl_has_hr_timer;
use kernel::prelude::*;
use kernel::sync::{Arc, ArcBorrow, atomic::Relaxed};
use kernel::time::hrtimer::{
    ArcHrTimerHandle, HrTimer, HrTimerCallback, HrTimerCallbackContext, HrTimerPointer,
    HrTimerRestart, RelativeMode,
};
use kernel::time::{Delta, Monotonic};

use counters::Counter;

const PERIOD: Delta = Delta::from_millis(10);

module! {
    type: CounterSample,
    name: "counter_sample",
    authors: ["The rprof developers"],
    description: "A named counter for rust_profiler",
    license: "GPL",
}

#[pin_data]
struct Ticker {
    #[pin]
    timer: HrTimer<Self>,
    ticks: Counter,
}

impl_has_hr_timer! {
    impl HasHrTimer<Self> for Ticker {
        mode: RelativeMode<Monotonic>, field: self.timer
    }
}

impl HrTimerCallback for Ticker {
    type Pointer<'a> = Arc<Self>;

    fn run(
        this: ArcBorrow<'_, Self>,
        mut timer: HrTimerCallbackContext<'_, Self>,
    ) -> HrTimerRestart {
        this.ticks.add(timer.forward_now(PERIOD) as i64, Relaxed);
        HrTimerRestart::Restart
    }
}

/// Unloading stops the timer and then removes the counter.
struct CounterSample {
    _running: ArcHrTimerHandle<Ticker>,
}

impl kernel::Module for CounterSample {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        // In Linux 7.2 the callback of `HrTimer` returns a plain integer, which fails the kCFI check.
        let returns_integer =
            TypeId::of::<kernel::bindings::hrtimer_restart>() == TypeId::of::<u32>();
        if cfg!(CONFIG_CFI) && returns_integer {
            pr_err!("with CONFIG_CFI, the kernel crate's HrTimer needs Linux 7.3\n");
            return Err(EINVAL);
        }
        let ticks = Counter::new(c"sample_ticks")?;
        let ticker = Arc::pin_init(
            pin_init!(Ticker { timer <- HrTimer::new(), ticks }),
            GFP_KERNEL,
        )?;
        Ok(Self {
            _running: ticker.start(PERIOD),
        })
    }
}
