//! One run of adb or ssh with gputape at its far end, and what to say when that goes wrong.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use gputape_tape::text;

use super::{Machine, Order};
use crate::worker::{Link, Position, frame};

/// A worker reports many times a second, so a far end that says nothing for this long has gone.
const SILENCE: Duration = Duration::from_secs(20);
/// How long the far end gets to clear up, and a machine to show that it is still there.
const GRACE: Duration = Duration::from_secs(5);

/// What our own lines start with. A login script may print others before them.
const MARK: &str = "gputape-remote: ";
const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "-", env!("GPUTAPE_SOURCES"));

/// It changes whenever the machine starts.
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// The far end's first words.
pub(super) fn greeting() -> String {
    let boot = std::fs::read_to_string(BOOT_ID).unwrap_or_default();
    format!("{MARK}build {BUILD} {}\n", boot.trim())
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot run {0}: {cause}; install it", cause = text::cause(.1))]
    NoTool(&'static str, io::Error),
    #[error("write the machine's name after ssh:")]
    NoHost,
    #[error("cannot reach {0}: {1}")]
    Unreachable(Machine, String),
    #[error("there is no gputape on {0}; {remedy}", remedy = .0.remedy())]
    Missing(Machine),
    #[error("the gputape on {0} is another build than this one ({1}); {remedy}", remedy = .0.remedy())]
    Different(Machine, String),
    #[error("{0} restarted{1}")]
    Restarted(Machine, String),
    #[error("the connection to {0} was lost{1}. It answers again, and has not restarted")]
    Dropped(Machine, String),
    #[error(
        "the connection to {0} was lost{1}. It no longer answers: check its cable or network, and whether it is restarting"
    )]
    Gone(Machine, String),
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        io::Error::other(error)
    }
}

/// Dropping it waits for the far end to clear up.
pub struct Connection {
    /// `None` once it is closed.
    stream: Option<(Link, BufReader<Link>)>,
    pub machine: Machine,
    tool: Child,
    /// All that the tool has written to standard error.
    said: File,
    boot: String,
}

impl Connection {
    pub(super) fn open(machine: &Machine, order: &Order) -> io::Result<Connection> {
        let script = format!(
            r#"echo; command -v "$it" >/dev/null || {{ echo {MARK}missing; exit; }}; echo {MARK}found; exec "$it" worker --remote"#
        );
        let mut connection = Connection::run(machine, &script, false)?;
        let machine = machine.clone();
        match connection.next_line().as_deref() {
            None => return Err(Error::Unreachable(machine, connection.said()).into()),
            Some("missing") => return Err(Error::Missing(machine).into()),
            Some(_) => {}
        }
        let line = connection.next_line().unwrap_or_default();
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["build", BUILD, boot] => connection.boot = boot.into(),
            ["build", other, ..] => {
                return Err(Error::Different(
                    machine,
                    format!("{}, not {BUILD}", text::escape(other)),
                )
                .into());
            }
            _ => {
                return Err(
                    Error::Different(machine, format!("it says: {}", connection.said())).into()
                );
            }
        }
        connection.limit(SILENCE)?;
        frame::send(&mut connection.links().0, frame::MESSAGE, order)
            .map_err(|_| connection.lost(None))?;
        Ok(connection)
    }

    fn run(machine: &Machine, script: &str, is_quick: bool) -> io::Result<Connection> {
        if *machine == Machine::Ssh(String::new()) {
            return Err(Error::NoHost.into());
        }
        let ((input, requests), (replies, output)) = (io::pipe()?, io::pipe()?);
        let (said, mut command) = (tempfile::tempfile()?, machine.command(script, is_quick));
        command.stdin(input).stdout(output).stderr(Stdio::from(said.try_clone()?));
        let tool = command.spawn().map_err(|error| Error::NoTool(machine.tool(), error))?;
        let stream = Some((Link::new(requests), BufReader::new(Link::new(replies))));
        Ok(Connection { stream, machine: machine.clone(), tool, said, boot: String::new() })
    }

    pub fn links(&mut self) -> &mut (Link, BufReader<Link>) {
        self.stream.as_mut().expect("it has not been closed")
    }

    fn limit(&mut self, patience: Duration) -> io::Result<()> {
        let (requests, replies) = self.links();
        requests.limit(patience).and(replies.get_mut().limit(patience))
    }

    /// The rest of the next line of ours.
    fn next_line(&mut self) -> Option<String> {
        let mut lines = (&mut self.links().1).take(1 << 20).split(b'\n').map_while(Result::ok);
        lines.find_map(|line| Some(String::from_utf8(line).ok()?.strip_prefix(MARK)?.into()))
    }

    fn said(&mut self) -> String {
        self.close();
        let mut said = Vec::new();
        let _ = self.said.rewind().and_then(|()| (&self.said).take(2000).read_to_end(&mut said));
        let lines = said.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"* daemon"));
        Vec::from_iter(lines.take(3).map(text::escape)).join("; ")
    }

    /// Finds out what has become of the machine. `position` is the last that a worker reported.
    pub fn lost(&mut self, position: Option<&Position>) -> io::Error {
        let _ = self.tool.kill();
        let place = position.map_or(String::new(), |it| format!(" in or soon after {it}"));
        let script = format!("echo; echo {MARK}$(cat {BOOT_ID})");
        let boot = Connection::run(&self.machine, &script, true).ok().and_then(|mut again| {
            again.limit(GRACE).ok()?;
            again.next_line().or_else(|| again.tool.kill().ok().and(None))
        });
        let machine = self.machine.clone();
        match boot {
            None => Error::Gone(machine, place),
            Some(boot) if boot == self.boot => Error::Dropped(machine, place),
            Some(_) => Error::Restarted(machine, place),
        }
        .into()
    }

    /// The far end sees its input close, clears up and ends. What it says until then is dropped.
    fn close(&mut self) {
        let deadline = Instant::now() + GRACE;
        if let Some((_, mut replies)) =
            self.stream.take().map(|(requests, replies)| (drop(requests), replies))
            && replies.get_mut().limit(GRACE).is_ok()
        {
            while replies.read(&mut [0; 4096]).is_ok_and(|len| len != 0)
                && Instant::now() < deadline
            {}
        }
        let _ = self.tool.kill();
        let _ = self.tool.wait();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}
