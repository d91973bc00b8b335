//! Starts a program so that it can be ended along with its children, also when rackwise itself is interrupted.

pub(super) use platform::{end, start};

#[cfg(unix)]
mod platform {
    use std::io::{self, IsTerminal};
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command};
    use std::sync::{Mutex, MutexGuard, PoisonError};

    use rustix::process::{Pid, Signal, kill_process_group};
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    use signal_hook::iterator::Signals;

    /// `None` until the first is started. A group of its own keeps the terminal's Ctrl-C from a program.
    static GROUPS: Mutex<Option<Vec<Pid>>> = Mutex::new(None);

    fn groups() -> MutexGuard<'static, Option<Vec<Pid>>> {
        GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn start(command: &mut Command) -> io::Result<Child> {
        let mut all = groups();
        if all.is_none() {
            // A handler would undo nohup, which leaves no output on a terminal.
            let hangup = (io::stdout().is_terminal() || io::stderr().is_terminal()).then_some(SIGHUP);
            let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
            std::thread::spawn(move || {
                for signal in signals.forever() {
                    // The lock is kept, so that no run goes on to record its policy as having crashed.
                    let all = groups();
                    all.iter().flatten().for_each(|&group| _ = kill_process_group(group, Signal::KILL));
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
            });
        }
        let all = all.get_or_insert_default();
        command.process_group(0).spawn().inspect(|child| all.push(Pid::from_child(child)))
    }

    pub fn end(child: &mut Child) {
        let group = Pid::from_child(child);
        let _ = (kill_process_group(group, Signal::KILL), child.kill());
        groups().iter_mut().for_each(|all| all.retain(|&other| other != group));
        let _ = child.wait();
    }
}

#[cfg(not(unix))]
mod platform {
    use std::process::{Child, Command};

    pub fn start(command: &mut Command) -> std::io::Result<Child> {
        command.spawn()
    }

    pub fn end(child: &mut Child) {
        let _ = (child.kill(), child.wait());
    }
}
