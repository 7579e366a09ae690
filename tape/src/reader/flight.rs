//! Opens the folder of a [flight recording](gputape_runtime::flight), which may still be going on.
//!
//! Each process's records are read from its floor on. Before them come the earlier records that its
//! edges kept, each with the ticket that it had. Blocks stay in the reels.

use std::collections::{BTreeMap, HashMap};
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;

use gputape_core::builtin;
use gputape_core::chunk::FileHeader;
use gputape_core::record::{self, HEADER_LEN, Phase, Record, Records, Stamp, Values};
use gputape_runtime::flight::reels::{self, HOLD, REEL, Span};
use gputape_runtime::flight::{EDGE, FROZEN, KEPT};
use gputape_runtime::shared::{self, Control, Folder, LaneFile};
use gputape_runtime::sys::Errno;

use super::Tape;
use crate::blocks::Location;
use crate::file::Source;
use crate::recover::{self, os_error};
use crate::{Cut, Weight, Writer};

/// What a `block` record has before its bytes.
const BLOCK_HEAD_LEN: u64 = HEADER_LEN as u64 + 32;

/// A process's kept records get a lane with a number from here on.
const KEPT_LANES: u32 = 1 << 31;

/// What there is to know of a tape that is the window of a flight recording, as it lies in the folder.
/// Its first calls only make objects, so it cannot be replayed as it is.
pub struct Flight {
    /// The tickets of the edge at which each process starts, unless that is its own beginning.
    pub first_edges: HashMap<u32, Range<u64>>,
    pub is_live: bool,
    /// Keeps sweeps away from the blocks.
    _hold: Option<File>,
}

/// Part of a lane, in a reel or still in the ring.
struct Piece {
    lane: u32,
    pid: u32,
    position: u32,
    /// No record in it has a later ticket.
    until: u64,
    source: usize,
    bytes: Range<u64>,
    /// The parts of those that are not blocks.
    records: Vec<Range<u64>>,
}

/// What a process's edges and `thread` notes say.
#[derive(Default)]
struct Survey {
    number: u32,
    /// The start and the floor of each edge, by the ticket of its note.
    edges: BTreeMap<u64, [u64; 2]>,
    frozen: Option<u64>,
}

/// The lanes of the window, on their way to a file.
struct Lanes {
    writer: Writer,
    positions: HashMap<u32, u32>,
    /// The earlier records that edges kept, by their first ticket, each with the lane that it gets.
    kept: BTreeMap<u64, (u32, Vec<u8>)>,
    /// The `thread` note that starts each such lane.
    origins: HashMap<u32, [u32; 3]>,
    /// The times of the first and the last record.
    times: Option<[u64; 2]>,
}

impl Tape {
    /// Whether it is a flight recording's window that lacks the beginning of some process.
    pub fn starts_late(&self) -> bool {
        self.flight.as_ref().is_some_and(|flight| !flight.first_edges.is_empty())
    }

    pub(super) fn add_flight(&mut self, path: &Path, control: &Control) -> io::Result<()> {
        let folder = Folder::new(path.as_os_str().as_bytes());
        let hold = hold(path);
        // Whatever led to a ticket up to this one is in a ring by now, or has been drained from it.
        let next = control.ticket.load(SeqCst);
        let cut = control.cut_at().map(|(errno, ticket)| Cut { errno: errno.0, ticket });
        cut.into_iter().for_each(|cut| self.facts.cut_at(cut));
        let end =
            self.facts.cut.map_or(u64::MAX, |cut| cut.ticket.saturating_mul(2)).min(next << 1 | 1);

        let mut is_live = folder.is_locked(shared::CONTROL) == Ok(true) && control.is_recording();
        let in_rings = self.add_rings(path, &folder, &mut is_live)?;
        if is_live {
            // A record that came while they were read may name a block in a ring that was read before.
            self.add_rings(path, &folder, &mut true)?;
        }
        let mut processes = self.add_reels(path, &folder)?;
        in_rings
            .into_iter()
            .for_each(|(born, piece)| processes.entry(born).or_default().push(piece));

        let file = tempfile::tempfile().map_err(|error| {
            let cause = crate::text::cause(&error.kind().into());
            io::Error::other(format!("its window needs a temporary file ({cause}); set TMPDIR to a folder that can be written"))
        })?;
        let (positions, kept, origins) = Default::default();
        let writer = Writer::create(file.try_clone()?, 0)?;
        let mut lanes = Lanes { writer, positions, kept, origins, times: None };
        let (mut first_edges, mut windows) = (HashMap::new(), Vec::new());
        for (pieces, kept_lane) in processes.values().zip(KEPT_LANES..) {
            let Survey { number, edges, frozen } = self.survey(pieces, end, &mut |records| {
                let first = Records::new(records).flatten().next();
                lanes
                    .kept
                    .extend(first.map(|first| (first.stamp.ticket, (kept_lane, records.into()))));
            });
            let (last, floor) =
                edges.last_key_value().map_or((0, 0), |(&note, edge)| (note, edge[1]));
            let first = edges.iter().find(|(_, edge)| edge[0] == floor);
            first_edges.extend(first.map(|(&note, _)| (number, floor..note)));
            if frozen > Some(last) {
                let pid = pieces.last().map_or(0, |piece| piece.pid);
                self.report(format!(
                    "process {pid} went on for long with work that did not finish, or only in callbacks, so its later calls were left out"
                ));
            }
            windows.push((pieces, kept_lane, number, floor << 1..end));
        }
        for (pieces, kept_lane, number, orders) in windows {
            self.copy_window(pieces, kept_lane, number, orders, &mut lanes)?;
        }
        let times = lanes.times;
        lanes.finish()?;
        self.add(Source::File(Rc::new(file)), size_of::<FileHeader>() as u64)?;
        let pair = |ticks| (ticks, self.facts.nanoseconds(ticks));
        self.facts.clock = times.map(|times| times.map(pair)).or(self.facts.clock);
        (self.facts.horizon, self.recovered) = (None, true);
        self.flight = Some(Flight { first_edges, is_live, _hold: hold });
        Ok(())
    }

    fn add_rings(
        &mut self,
        path: &Path,
        folder: &Folder,
        is_live: &mut bool,
    ) -> io::Result<Vec<(u64, Piece)>> {
        let mut pieces = Vec::new();
        for lane in recover::lanes_in(path, shared::LANE)? {
            let name = shared::lane_name(lane, shared::LANE);
            *is_live |= folder.is_locked(&name) == Ok(true);
            let file = match folder
                .open(&name, libc::O_RDONLY)
                .and_then(|file| LaneFile::map(&file, false))
            {
                Ok(file) => file,
                // A live recorder has just finished with it.
                Err(Errno(libc::ENOENT)) => continue,
                Err(Errno(libc::EINVAL)) => {
                    self.report_damage(format!("the file of lane {lane} is cut short"));
                    continue;
                }
                Err(errno) => return Err(os_error(errno)),
            };
            let ((position, bytes), source) = (recover::waiting(&file), self.sources.len());
            for record in Records::new(&bytes).flatten() {
                if let Some((hash, block)) = reels::as_block(record.kind, record.payload) {
                    let start = (block.as_ptr().addr() - bytes.as_ptr().addr()) as u64;
                    self.blocks
                        .add(hash, Location::Within(source, start..start + block.len() as u64));
                }
            }
            let (pid, all) = (file.owner().load(SeqCst), 0..bytes.len() as u64);
            let piece = Piece {
                lane,
                pid,
                position,
                until: u64::MAX,
                source,
                bytes: all.clone(),
                records: vec![all],
            };
            pieces.extend((!bytes.is_empty()).then_some((file.born().load(SeqCst), piece)));
            self.sources.push(Source::Memory(bytes.into()));
        }
        Ok(pieces)
    }

    /// Each process's pieces, in the order in which they were drained.
    fn add_reels(&mut self, path: &Path, folder: &Folder) -> io::Result<BTreeMap<u64, Vec<Piece>>> {
        let mut processes = BTreeMap::<_, Vec<_>>::new();
        for name in reels::list(folder, REEL).map_err(os_error)? {
            let reel = folder
                .open(&name.file(REEL), libc::O_RDONLY | libc::O_NONBLOCK)
                .map_err(os_error)?;
            let (source, mut offset) = (self.sources.len(), 0);
            self.sources.push(Source::Path(path.join(name.file(REEL)).into()));
            while let Some(span) = Span::at(&reel, offset) {
                let (mut records, mut from) = (Vec::new(), span.offset);
                for block in span.blocks() {
                    let start = span.offset + u64::from(block.offset);
                    let bytes = start..start + u64::from(block.len);
                    if bytes.end <= span.end() {
                        records.push(from..start.saturating_sub(BLOCK_HEAD_LEN));
                        from = span.offset + (bytes.end - span.offset).next_multiple_of(8);
                        self.blocks.add(block.hash, Location::Within(source, bytes));
                    }
                }
                records.push(from..span.end());
                records.retain(|range| !range.is_empty() && span.head.records != 0);
                let reels::Head { lane, pid, position, until, .. } = span.head;
                let piece = Piece {
                    lane,
                    pid,
                    position,
                    until,
                    source,
                    bytes: span.offset..span.end(),
                    records,
                };
                processes.entry(name.0).or_default().extend((lane != 0).then_some(piece));
                offset = span.end();
            }
        }
        Ok(processes)
    }

    /// Gives `see` each record of a piece but its blocks and its first `skip` bytes.
    fn read_piece(&self, piece: &Piece, skip: u64, see: &mut dyn FnMut(Record, &[u8])) {
        let mut bytes = Vec::new();
        for range in &piece.records {
            let start = range.start.max(piece.bytes.start + skip);
            bytes.resize(range.end.saturating_sub(start) as usize, 0);
            let mut is_intact =
                bytes.is_empty() || self.sources[piece.source].read_at(&mut bytes, start).is_ok();
            let mut walk = Records::new(if is_intact { &bytes } else { &[] });
            while let Some(record) = walk.next() {
                let end = bytes.len() - walk.rest().len();
                match record {
                    Ok(record) if record.kind == builtin::BLOCK.id => {}
                    Ok(record) => see(record, &bytes[end - HEADER_LEN - record.payload.len()..end]),
                    Err(_) => is_intact = false,
                }
            }
            if !is_intact {
                self.report_damage(format!("records of lane {} are damaged", piece.lane));
            }
        }
    }

    /// `keep` gets what the process's edges kept, from its floor on.
    fn survey(&self, pieces: &[Piece], end: u64, keep: &mut dyn FnMut(&[u8])) -> Survey {
        let (mut survey, mut kept) = (Survey::default(), Vec::new());
        let mut see = |record: Record, _: &[u8]| {
            let (ticket, mut values) = (record.stamp.ticket, Values::new(record.payload));
            let mut word = || values.word().unwrap_or(0);
            match record.kind {
                _ if record.stamp.order(record.phase) >= end => {}
                EDGE => _ = survey.edges.insert(ticket, [word(), word()]),
                FROZEN => survey.frozen = survey.frozen.max(Some(ticket)),
                KEPT => match Records::new(record.payload).flatten().next() {
                    Some(first) if first.kind == builtin::THREAD.id => {
                        survey.number = Values::new(first.payload).word().unwrap_or(0) as u32
                    }
                    _ => kept.push((ticket, record.payload.to_vec())),
                },
                kind if kind == builtin::THREAD.id => survey.number = word() as u32,
                _ => {}
            }
        };
        pieces.iter().for_each(|piece| self.read_piece(piece, 0, &mut see));
        let floor = survey.edges.values().next_back().map_or(0, |edge| edge[1]);
        kept.iter().filter(|kept| kept.0 >= floor).for_each(|kept| keep(&kept.1));
        survey
    }

    /// Copies the records of a process whose place in the order is within `orders`.
    fn copy_window(
        &self,
        pieces: &[Piece],
        kept_lane: u32,
        process: u32,
        orders: Range<u64>,
        lanes: &mut Lanes,
    ) -> io::Result<()> {
        let mut ends = HashMap::new();
        for piece in pieces.iter().filter(|piece| piece.until >= orders.start / 2) {
            let len = piece.bytes.end - piece.bytes.start;
            let expected = ends.entry(piece.lane).or_insert(piece.position);
            // Whoever drains a ring writes a span before it lets go of it, so both may have it.
            let skip =
                u64::try_from(expected.wrapping_sub(piece.position) as i32).unwrap_or_else(|_| {
                    self.report_damage(format!("records of lane {} are missing", piece.lane));
                    0
                });
            if skip >= len {
                continue;
            }
            *expected = piece.position.wrapping_add(len as u32);
            let (mut records, mut is_new) =
                (Vec::new(), !lanes.positions.contains_key(&piece.lane));
            self.read_piece(piece, skip, &mut |record, bytes| {
                let Stamp { ticket, time } = record.stamp;
                if !orders.contains(&record.stamp.order(record.phase))
                    || [EDGE, KEPT, FROZEN].contains(&record.kind)
                {
                    return;
                }
                if std::mem::take(&mut is_new) {
                    // The lane's own `thread` note may be long gone.
                    let is_told = record.kind == builtin::THREAD.id;
                    let told = record.payload.as_chunks().0.get(2).filter(|_| is_told);
                    let origin = [
                        process,
                        piece.pid,
                        told.map_or(piece.lane, |tid| u64::from_le_bytes(*tid) as u32),
                    ];
                    records.extend(thread_note(origin, ticket.saturating_sub(1)));
                    lanes.origins.entry(kept_lane).or_insert(origin);
                }
                if record.phase != Phase::Exit {
                    lanes.kept.remove(&ticket);
                }
                let [first, last] = lanes.times.unwrap_or([time; 2]);
                lanes.times = Some([first.min(time), last.max(time)]);
                records.extend_from_slice(bytes);
            });
            lanes.write(piece.lane, &records)?;
        }
        Ok(())
    }
}

impl Lanes {
    fn write(&mut self, lane: u32, mut records: &[u8]) -> io::Result<()> {
        while !records.is_empty() {
            let position = self.positions.entry(lane).or_default();
            let Some(len) = self.writer.span(lane, *position, records, |_, _| Weight::Lasting)
            else {
                break;
            };
            (*position, records) = (position.wrapping_add(len as u32), &records[len..]);
            self.writer.flush()?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        let mut all = BTreeMap::new();
        for (ticket, (lane, kept)) in std::mem::take(&mut self.kept) {
            let Some(&origin) = self.origins.get(&lane) else { continue };
            let records =
                all.entry(lane).or_insert_with(|| thread_note(origin, ticket.saturating_sub(1)));
            for record in Records::new(&kept).flatten() {
                // Nothing comes between an entry and its exit.
                let ticket = ticket.saturating_add((record.phase == Phase::Exit).into());
                let start = records.len();
                records.extend([&[0; HEADER_LEN], record.payload].concat());
                let stamp = Stamp { ticket, time: 0 };
                record::encode(
                    &mut records[start..],
                    record.kind,
                    record.phase,
                    stamp,
                    &record::Words([]),
                );
            }
        }
        all.iter().try_for_each(|(&lane, records)| self.write(lane, records))
    }
}

fn thread_note(origin: [u32; 3], ticket: u64) -> Vec<u8> {
    shared::fact(
        builtin::THREAD.id,
        Stamp { ticket, time: 0 },
        &origin.map(|word| u64::from(word).into()),
    )
}

/// Waits for any sweep to end. A folder that cannot be written, or locked, has none.
fn hold(folder: &Path) -> Option<File> {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .mode(0o600)
        .custom_flags(libc::O_CREAT | libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.open(folder.join(HOLD)).ok()?;
    rustix::io::retry_on_intr(|| rustix::fs::flock(&file, rustix::fs::FlockOperation::LockShared))
        .ok()?;
    Some(file)
}
