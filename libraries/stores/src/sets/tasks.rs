//! A consumer asks a producer for a task that the producer registered by name. They share a set,
//! and only the task's name and some JSON pass between them, never code.
//!
//! A call is kept in its set's record, so it is seen to complete only after all its writes. A
//! producer keeps renewing its offer, so one that was killed is noticed when that ends.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use serde_json::Value as Json;
use spelter::Cancel;
use spelter_table::{Error, Result};

use super::record::{self, Invocation, Offer, State};
use super::shelf::Kind;
use super::{Domain, KeyValueSet};
use crate::database::missing;
use crate::parallel::cancelled;

const LEASE: Duration = Duration::from_secs(10);
const RENEWAL: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);
/// They are read with each write of the set.
const MOST_ARGUMENT_BYTES: usize = 1 << 16;

/// Asks until there is an answer or the time is up.
fn polled<T>(
    patience: Option<Duration>,
    cancel: &Cancel,
    mut ask: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
    while !cancel.is_cancelled() {
        let answer = ask()?;
        if answer.is_some() || patience.is_some_and(|it| start.elapsed() >= it) {
            return Ok(answer);
        }
        std::thread::sleep(pause);
        pause = (pause + pause / 4).min(LONGEST_PAUSE);
    }
    Err(cancelled())
}

/// One producer's registration of a task.
#[derive(Clone)]
struct Post {
    domain: Domain,
    task: String,
    producer: String,
}

impl Post {
    fn failure(&self, why: impl std::fmt::Display) -> Error {
        self.domain.failure(Kind::Task, &self.task, why)
    }

    fn abandoned(&self) -> Error {
        self.failure("has lost its producer")
    }

    fn change<T>(&self, mut edit: impl FnMut(&mut Offer) -> T) -> Result<T> {
        self.domain.change(&self.task, None, |offer: &mut Option<Offer>| {
            let own = offer.as_mut().filter(|it| it.producer == self.producer);
            own.map(&mut edit).ok_or_else(|| self.abandoned())
        })
    }
}

impl Domain {
    /// The names of the tasks that have a producer, in order.
    pub fn tasks(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for name in self.shelf.names(Kind::Task)? {
            names.extend(self.read::<Offer>(&name)?.map(|_| name));
        }
        names.sort();
        Ok(names)
    }

    /// Offers a task, until the producer is dropped.
    pub fn register(&self, task: &str) -> Result<Producer> {
        let post = Post { domain: self.clone(), task: task.into(), producer: record::new_id() };
        let offer = |own: &Post| Offer {
            producer: own.producer.clone(),
            ends: record::after(LEASE),
            queue: Vec::new(),
        };
        self.change(task, None, |old| match old.replace(offer(&post)) {
            Some(_) => {
                Err(post.failure(format!("has a producer, or had one {} s ago", LEASE.as_secs())))
            }
            None => Ok(()),
        })?;
        let ((alive, dropped), own) = (mpsc::channel(), post.clone());
        std::thread::spawn(move || {
            while dropped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                // If this fails for long, the producer finds out when it next looks for a call.
                _ = own.change(|it| it.ends = record::after(LEASE));
            }
        });
        Ok(Producer { post, process: std::process::id(), _alive: alive })
    }
}

impl KeyValueSet {
    /// Agrees on a call of a task in its domain, on this set. Nothing runs yet.
    pub fn init(&self, task: &str, arguments: Json) -> Result<Call> {
        let Some((offer, _)) = self.domain.read::<Offer>(task)? else {
            return Err(missing(&self.domain.url(), "task", task, &self.domain.tasks()?));
        };
        if arguments.to_string().len() > MOST_ARGUMENT_BYTES {
            let why = format!(
                "a call's arguments take at most {MOST_ARGUMENT_BYTES} bytes; put data in the set"
            );
            return Err(Error::query(why));
        }
        let (id, call) = (record::new_id(), Invocation { arguments, state: State::Agreed });
        self.change(None, |own| Ok(own.calls.insert(id.clone(), call.clone())))?;
        let post =
            Post { domain: self.domain.clone(), task: task.into(), producer: offer.producer };
        Ok(Call { post, line: Line { set: self.clone(), id } })
    }
}

/// What both ends of a call have.
#[derive(Clone)]
struct Line {
    set: KeyValueSet,
    id: String,
}

impl Line {
    /// There is none once it is terminated.
    fn invocation(&self) -> Result<Option<Invocation>> {
        Ok(self.set.if_present()?.and_then(|mut it| it.calls.remove(&self.id)))
    }

    /// Gives whether it was in the first state. With no second, it is terminated from any.
    fn advance(&self, from: &State, to: Option<&State>) -> Result<bool> {
        if self.invocation()?.is_none() {
            return Ok(false);
        }
        self.set.change(None, |own| match (own.calls.get_mut(&self.id), to) {
            (Some(call), Some(to)) if call.state == *from => {
                call.state = to.clone();
                Ok(true)
            }
            (_, Some(_)) => Ok(false),
            (_, None) => Ok(own.calls.remove(&self.id).is_some()),
        })
    }

    fn terminate(&self) -> Result<()> {
        self.advance(&State::Agreed, None).map(drop)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Agreed,
    Executing,
    Complete,
    Terminated,
}

/// The consumer's end of a call. It may read the set at any time.
pub struct Call {
    post: Post,
    line: Line,
}

impl Call {
    /// Asks the producer to start, and does not wait.
    pub fn execute(&self) -> Result<()> {
        if !self.line.advance(&State::Agreed, Some(&State::Executing))? {
            return Err(self.post.failure("has been executed or terminated already"));
        }
        self.post.change(|it| it.queue.push((self.line.set.name().into(), self.line.id.clone())))
    }

    /// It is an error if the task failed, or if its producer went away before it was complete.
    pub fn progress(&self) -> Result<Progress> {
        // In this order, as a producer may complete the call and then go.
        let offer = self.post.domain.read::<Offer>(&self.post.task)?;
        match self.line.invocation()?.map(|it| it.state) {
            None => Ok(Progress::Terminated),
            Some(State::Complete) => Ok(Progress::Complete),
            Some(State::Failed(why)) => Err(self.post.failure(format!("failed: {why}"))),
            _ if offer.is_none_or(|it| it.0.producer != self.post.producer) => {
                Err(self.post.abandoned())
            }
            Some(State::Agreed) => Ok(Progress::Agreed),
            Some(State::Executing) => Ok(Progress::Executing),
        }
    }

    /// Until it is no longer executing, or the time is up.
    pub fn wait(&self, patience: Option<Duration>, cancel: &Cancel) -> Result<Progress> {
        let ask = || Ok(Some(self.progress()?).filter(|it| *it != Progress::Executing));
        Ok(polled(patience, cancel, ask)?.unwrap_or(Progress::Executing))
    }

    /// Ends the call. The set stays, with what has been written.
    pub fn terminate(&self) -> Result<()> {
        self.line.terminate()
    }
}

pub struct Producer {
    post: Post,
    process: u32,
    _alive: Sender<()>,
}

impl Producer {
    /// The next call that is executed, unless the time is up first.
    pub fn accept(&self, patience: Option<Duration>, cancel: &Cancel) -> Result<Option<Request>> {
        polled(patience, cancel, || {
            while let Some((set, id)) =
                self.post.change(|it| (!it.queue.is_empty()).then(|| it.queue.remove(0)))?
            {
                let Some((mut manifest, _)) = self.post.domain.read::<record::Manifest>(&set)?
                else {
                    continue;
                };
                if let Some(Invocation { arguments, .. }) = manifest.calls.remove(&id) {
                    let set = KeyValueSet::of(self.post.domain.clone(), &set, &manifest);
                    return Ok(Some(Request { arguments, line: Line { set, id } }));
                }
            }
            Ok(None)
        })
    }

    /// Ends its offer, as dropping it does. Calls that are not complete then fail.
    pub fn withdraw(&self) -> Result<()> {
        let Post { domain, task, producer } = &self.post;
        domain.change(task, None, |offer: &mut Option<Offer>| {
            offer.take_if(|it| it.producer == *producer);
            Ok(())
        })
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            _ = self.withdraw();
        }
    }
}

/// The producer's end of a call.
pub struct Request {
    pub arguments: Json,
    line: Line,
}

impl Request {
    pub fn set(&self) -> &KeyValueSet {
        &self.line.set
    }

    /// A standing task goes on until this is so.
    pub fn is_terminated(&self) -> Result<bool> {
        Ok(self.line.invocation()?.is_none())
    }

    /// This and [`Self::fail`] do nothing once it is complete, failed or terminated.
    pub fn notify_complete(&self) -> Result<()> {
        self.line.advance(&State::Executing, Some(&State::Complete)).map(drop)
    }

    pub fn fail(&self, why: &str) -> Result<()> {
        self.line.advance(&State::Executing, Some(&State::Failed(why.into()))).map(drop)
    }

    pub fn terminate(&self) -> Result<()> {
        self.line.terminate()
    }
}
