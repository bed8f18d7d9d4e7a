//! Other processes that run this program's code, and what a process holds.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, alarm, fork};

const ORDERS: &str = "NEOGRAPH_TEST_ORDERS";

/// Sets what a copy says apart from the test harness's output.
const MARK: &str = "says: ";

/// This program, run again with orders. Dropping it kills it.
pub struct Twin {
    process: Child,
    output: BufReader<ChildStdout>,
}

/// In a twin, the lines that it was started with.
pub fn orders<const N: usize>() -> Option<[String; N]> {
    let orders = std::env::var(ORDERS).ok()?;
    let lines: Vec<_> = orders.split('\n').map(str::to_owned).collect();
    Some(lines.try_into().unwrap())
}

/// In a twin, sends a line to its parent. It panics if the parent has gone.
pub fn say(line: impl std::fmt::Display) {
    println!("{MARK}{line}");
}

/// Runs the current test's `body` in a process that no other test shares.
pub fn isolated(body: impl FnOnce()) {
    if orders::<1>().is_some() {
        body();
        return say("done");
    }
    let mut twin = Twin::of_test(&[""]);
    assert_eq!(twin.hear().as_deref(), Some("done"));
    twin.finish();
}

impl Twin {
    pub fn start(arguments: &[&str], orders: &[&str]) -> Self {
        // Unlike `current_exe`, this survives a rebuild.
        let mut process = Command::new("/proc/self/exe")
            .args(arguments)
            .env(ORDERS, orders.join("\n"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        Self { process, output }
    }

    /// Runs only the current test, which has to look at [`orders`] first.
    pub fn of_test(orders: &[&str]) -> Self {
        let thread = std::thread::current();
        let test = thread.name().expect("a test's thread bears its name");
        Self::start(&[test, "--exact", "--nocapture"], orders)
    }

    /// The next line that it says, or `None` once it has ended.
    pub fn hear(&mut self) -> Option<String> {
        let mut lines = self.output.by_ref().lines().map(Result::unwrap);
        lines.find_map(|line| Some(line.split_once(MARK)?.1.to_owned()))
    }

    pub fn is_running(&mut self) -> bool {
        self.process.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    pub fn close_input(&mut self) {
        self.process.stdin = None;
    }

    /// Sends SIGKILL, and returns what it said that was not heard yet.
    pub fn kill(mut self) -> Vec<String> {
        assert!(self.is_running(), "the other process failed");
        self.process.kill().unwrap();
        std::iter::from_fn(|| self.hear()).collect()
    }

    /// Closes its input, waits for it to succeed, and returns what it said that was not heard yet.
    pub fn finish(mut self) -> Vec<String> {
        self.close_input();
        let said = std::iter::from_fn(|| self.hear()).collect();
        let status = self.process.wait().unwrap();
        assert!(status.success(), "the other process ended with {status}");
        said
    }
}

impl Drop for Twin {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A child of `fork()`, for a test that is [`isolated`].
pub struct Fork(Pid);

impl Fork {
    /// Runs `body` in the child, which is killed if it takes a minute.
    pub fn run(body: impl FnOnce()) -> Self {
        // SAFETY: none is promised in general. That the store makes it safe is what is tested.
        if let ForkResult::Parent { child } = unsafe { fork() }.unwrap() {
            return Self(child);
        }
        alarm::set(60);
        let failed = catch_unwind(AssertUnwindSafe(body)).is_err();
        // SAFETY: it ends the process, and leaves the test's servers and files to the parent.
        unsafe { nix::libc::_exit(failed.into()) }
    }

    pub fn finish(self) -> Result<(), WaitStatus> {
        match waitpid(self.0, None).unwrap() {
            WaitStatus::Exited(_, 0) => Ok(()),
            status => Err(status),
        }
    }
}

/// A number in a process's status file, such as `Threads`, or `VmRSS` in KiB.
pub fn status(process: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let number = value.and_then(|value| value.split_whitespace().next());
    number.unwrap().parse().unwrap()
}

pub fn descriptors(process: u32) -> u64 {
    fs::read_dir(format!("/proc/{process}/fd")).unwrap().count() as u64
}
