//! What the driver does: it makes the stages of a plan, and takes the rows of the last.

use spelter::Settings;
use spelter::ir::deeper;

use super::program::{Program, Sending};
use super::{Delegate, Stage, message};
use crate::plan::{Operation, Plan};
use crate::storage::Batch;
use crate::{Result, Table, execute, optimizer};

impl Delegate {
    /// `given` has the rows of each of its inputs.
    pub(crate) fn run(&self, given: &[Batch], settings: &Settings) -> Result<Batch> {
        let stage = self.stage(&self.plan, Sending::default(), given, settings)?;
        let messages = self.site.cluster.run(&stage, settings)?;
        message::decoded(messages.iter().map(Vec::as_slice), self.plan.columns(), settings)
    }

    fn stage(
        &self,
        plan: &Plan,
        sending: Sending,
        given: &[Batch],
        settings: &Settings,
    ) -> Result<Stage> {
        let (program, needs) = Program::of(plan, self.tasks, sending)?;
        let mut parts = vec![program.to_bytes()?];
        for plan in needs.given {
            let at = self.given.iter().position(|it| it == plan).expect("it is an input");
            parts.push(message::encoded(&given[at..=at], plan.columns(), [0; 3], settings)?);
        }
        let senders = needs.senders.iter().zip(0..).map(|(it, sender)| {
            let sending = Sending { sender, keys: it.keys.clone(), is_numbered: it.is_numbered };
            deeper(|| self.stage(&it.plan, sending, given, settings))
        });
        let held = needs.held.map(|(held, fields)| (held.handle.clone(), fields));
        let senders = senders.collect::<Result<_>>()?;
        Ok(Stage { program: parts, tasks: self.tasks, senders, held })
    }
}

impl Table {
    /// The stage that gives its rows, each message as an Arrow stream, so that they can stay in the
    /// cluster. There is none if its last step runs here, as a sort does.
    pub fn last_stage(&self, settings: &Settings) -> Result<Option<Stage>> {
        let plan = optimizer::optimize_for_any_order(self.plan())?;
        let Operation::Delegate(delegate) = plan.operation() else { return Ok(None) };
        let whole = |it| Batch::concatenate(&execute::run(it, settings)?, settings);
        let given = plan.inputs().iter().map(whole).collect::<Result<Vec<_>>>()?;
        delegate.stage(&delegate.plan, Sending::default(), &given, settings).map(Some)
    }
}
