//! A program's pipes, and a watchdog that ends it if it does not answer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Program, process_group};
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::units::Time;
use crate::base::wording::quoted;

/// How often the watchdog checks on the program.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a program that has failed is given to exit by itself.
const GRACE: Duration = Duration::from_millis(500);
/// How much of the end of standard error is held back, to go into an error message. The rest is passed on.
const HELD_BYTES: usize = 4096;

/// A running program and its pipes.
pub(super) struct Process {
    name: String,
    /// The flag that gave the program, with its name.
    origin: String,
    timeout: Duration,
    /// `None` once the program's input has been closed.
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    /// Delivers the end of the program's standard error, once that is closed.
    stderr_tail: Receiver<Vec<u8>>,
    child: Arc<Mutex<WatchedChild>>,
    /// A buffer for the line that is being sent or received.
    line: Vec<u8>,
}

/// The child process, which the watchdog thread shares.
struct WatchedChild {
    child: Child,
    /// When the program is to be killed. `None` while no answer is due.
    deadline: Option<Instant>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    /// The program exited by itself.
    Exited(ExitStatus),
    /// The program was killed at its deadline.
    Killed,
}

fn lock(child: &Mutex<WatchedChild>) -> MutexGuard<'_, WatchedChild> {
    child.lock().unwrap_or_else(PoisonError::into_inner)
}

impl WatchedChild {
    /// Ends the program, with all that it has started, if it has exited or is past its deadline. Returns whether the
    /// program has ended.
    fn poll(&mut self) -> bool {
        let status = self.child.try_wait().ok().flatten();
        if self.state == State::Running
            && (status.is_some() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline))
        {
            process_group::end(&mut self.child);
            self.state = status.map_or(State::Killed, State::Exited);
        }
        self.state != State::Running
    }
}

/// Copies the program's standard error to our own until it is closed, but holds back the last lines and returns them.
fn forward_stderr(mut stderr: ChildStderr) -> Vec<u8> {
    let (mut held, mut buffer) = (Vec::new(), [0; HELD_BYTES]);
    while let Ok(count @ 1..) = stderr.read(&mut buffer) {
        held.extend(&buffer[..count]);
        if let Some(extra @ 1..) = held.len().checked_sub(HELD_BYTES) {
            let cut = held[extra..held.len() - 1]
                .iter()
                .position(|&byte| byte == b'\n')
                .map_or(extra, |end| extra + end + 1);
            let _ = io::stderr().write_all(held.drain(..cut).as_slice());
        }
    }
    held
}

impl Process {
    pub fn start(program @ Program { name, words, timeout, .. }: &Program) -> Result<Self> {
        let (mut command, origin) = (Command::new(&words[0]), format!("{} {name}", program.flag()));
        command.envs(program.environment.iter().cloned());
        command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = process_group::start(&mut command).map_err(|cause| {
            Error::new(format!("cannot start {}: {cause}", quoted(&words[0]))).at(&origin)
        })?;
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        let stdin = child.stdin.take();
        let (sender, stderr_tail) = mpsc::channel();
        let child = Arc::new(Mutex::new(WatchedChild { child, deadline: None, state: State::Running }));
        let watched = child.clone();
        thread::spawn(move || sender.send(forward_stderr(stderr)));
        thread::spawn(move || {
            while !lock(&watched).poll() {
                thread::sleep(POLL_INTERVAL);
            }
        });
        Ok(Self {
            name: name.clone(),
            origin,
            timeout: *timeout,
            stdin,
            stdout: BufReader::new(stdout),
            stderr_tail,
            child,
            line: Vec::new(),
        })
    }

    /// Writes a message and sets the deadline. A failure to write is ignored: if the program no longer reads, its
    /// output says why.
    fn send(&mut self, message: &Value) {
        lock(&self.child).deadline = Some(Instant::now() + self.timeout);
        self.line.clear();
        if writeln!(self.line, "{message}").is_ok()
            && let Some(stdin) = &mut self.stdin
        {
            let _ = stdin.write_all(&self.line);
        }
        self.line.clear();
    }

    /// Sends a question, and returns the line that the program answers with.
    pub fn exchange(&mut self, question: &Value) -> Result<&[u8]> {
        self.send(question);
        let read = (&mut self.stdout).take(limits::REPLY_BYTES.most).read_until(b'\n', &mut self.line);
        lock(&self.child).deadline = None;
        let kind = &question["type"];
        let was_late = lock(&self.child).state == State::Killed;
        let what = match read {
            _ if was_late => {
                let timeout = Time::from_millis(self.timeout.as_millis() as u64);
                let error = self.fail(&format!("did not answer {kind} within {timeout}"));
                return Err(
                    error.help("end each answer with a newline and flush it, or raise --exec-timeout")
                );
            }
            Ok(count) if count as u64 == limits::REPLY_BYTES.most => {
                format!("answered {kind}, but {}", limits::REPLY_BYTES.exceeded())
            }
            Ok(1..) => return Ok(&self.line),
            _ => match self.await_end(GRACE) {
                Some(status) => format!("ended ({status}) before it answered {kind}"),
                None => format!("closed its output before it answered {kind}"),
            },
        };
        Err(self.fail(&what))
    }

    /// Kills the program, and returns an error that says `what` it did, with the end of its standard error.
    pub fn fail(&mut self, what: &str) -> Error {
        self.end_with(Error::new(format!("the policy {} {what}", quoted(&self.name))))
    }

    /// Kills the program, and adds the end of its standard error to an error.
    pub fn end_with(&mut self, error: Error) -> Error {
        self.await_end(Duration::ZERO);
        let output = self.stderr_tail.recv_timeout(GRACE).unwrap_or_default();
        error.at(&self.origin).with_output(String::from_utf8_lossy(&output).into_owned())
    }

    /// Sends the last message and waits for the program to exit. The program may take its time, to write files of its
    /// own.
    pub fn finish(&mut self, message: &Value) -> Result<()> {
        if self.stdin.is_none() {
            return Ok(());
        }
        self.send(message);
        match self.await_end(self.timeout) {
            Some(status) if !status.success() => Err(self.fail(&format!("ended ({status}) as the run did"))),
            None => Err(self.fail("did not exit after \"end\"").help("exit when the input is closed")),
            Some(_) => {
                let _ = io::stderr().write_all(&self.stderr_tail.recv_timeout(GRACE).unwrap_or_default());
                Ok(())
            }
        }
    }

    /// Gives the program `time` to exit, and then kills it. Returns its status if it exited by itself.
    fn await_end(&mut self, time: Duration) -> Option<ExitStatus> {
        lock(&self.child).deadline = Some(Instant::now() + time);
        // A program that is to be killed at once keeps its input, so that it does not take this for a normal end.
        if !time.is_zero() {
            self.stdin = None;
        }
        while !lock(&self.child).poll() {
            thread::sleep(Duration::from_millis(1));
        }
        match lock(&self.child).state {
            State::Exited(status) => Some(status),
            State::Running | State::Killed => None,
        }
    }
}
