//! Threads with a stack that CEL's parser and evaluator fit. They are kept, since starting one costs more than most jobs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::thread;

use tokio::sync::oneshot;

use super::CelError;
use crate::base::sync::lock;

const STACK_BYTES: usize = 128 << 20;

/// It is given what puts its thread among the idle ones, and calls that before it hands over its result.
type Job = Box<dyn FnOnce(&dyn Fn()) + Send>;

static IDLE: Mutex<Vec<Sender<Job>>> = Mutex::new(Vec::new());

fn start<T>(
    work: impl FnOnce() -> Result<T, CelError> + Send + 'static,
    deliver: impl FnOnce(Result<T, CelError>) + Send + 'static,
) -> Result<(), CelError> {
    let idle = lock(&IDLE).pop();
    let thread = idle.map_or_else(new_thread, Ok)?;
    let job = move |release: &dyn Fn()| {
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(CelError::EnginePanicked));
        release();
        deliver(result);
    };
    thread.send(Box::new(job)).map_err(|_| CelError::EnginePanicked)
}

fn new_thread() -> Result<Sender<Job>, CelError> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let own = sender.clone();
    let serve = move || {
        for job in jobs {
            job(&|| lock(&IDLE).push(own.clone()));
        }
    };
    thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(serve)
        .map_err(|error| CelError::NoThread(error.to_string()))?;
    Ok(sender)
}

pub async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, CelError> + Send + 'static,
) -> Result<T, CelError> {
    let (sender, result) = oneshot::channel();
    start(work, |it| drop(sender.send(it)))?;
    result.await.map_err(|_| CelError::EnginePanicked)?
}

pub fn run_now<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, CelError> + Send + 'static,
) -> Result<T, CelError> {
    let (sender, result) = mpsc::channel();
    start(work, move |it| drop(sender.send(it)))?;
    result.recv().map_err(|_| CelError::EnginePanicked)?
}
