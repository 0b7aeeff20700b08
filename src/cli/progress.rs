//! A progress bar on standard error, for runs that last. It is drawn only on a terminal.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};

/// How long a run goes before its bar appears.
const PATIENCE: Duration = Duration::from_millis(700);

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(inputs: usize) -> Self {
        let template = if inputs > 1 {
            "{spinner} {elapsed} {bar:30} {pos}/{len} {msg}"
        } else {
            "{spinner} {elapsed} {msg}"
        };
        let style = ProgressStyle::with_template(template).expect("the template is well formed");
        let bar = ProgressBar::with_draw_target(Some(inputs as u64), ProgressDrawTarget::hidden())
            .with_style(style);
        let late = bar.downgrade();
        std::thread::spawn(move || {
            std::thread::sleep(PATIENCE);
            if let Some(bar) = late.upgrade().filter(|bar| !bar.is_finished()) {
                bar.set_draw_target(ProgressDrawTarget::stderr());
                bar.enable_steady_tick(Duration::from_millis(100));
            }
        });
        Self(bar)
    }

    /// Counts one more input as done.
    pub fn advance(&self) {
        self.0.inc(1);
    }

    /// Takes the bar away while something is printed.
    pub fn aside<R>(&self, print: impl FnOnce() -> R) -> R {
        self.0.suspend(print)
    }

    /// What the kernel engine reports its work to.
    pub fn of_kernels(&self) -> Arc<dyn Fn(u64) + Send + Sync> {
        let bar = self.0.clone();
        Arc::new(move |instructions| {
            bar.set_message(format!("{} warp instructions", HumanCount(instructions)))
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
