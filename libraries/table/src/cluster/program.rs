//! A stage's plan as JSON: its operations, each after its inputs.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use spelter::ir::deeper;

use super::{Exchange, Held, Host, Inlet, Sited, Supply};
use crate::plan::{Operation, Plan, SortKey};
use crate::source::Source;
use crate::term::{Column, Term};
use crate::transducer::{Body, Kernel, Transduce};
use crate::{Error, Field, Result, Transducer, wire};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub(super) struct Program {
    steps: Vec<(Step, Vec<usize>)>,
    pub tasks: usize,
    pub sending: Sending,
}

/// As in its [`Exchange`]. The default is that of a last stage.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Sending {
    /// Its number among its receiver's senders.
    pub sender: u32,
    pub keys: Vec<(Term, bool)>,
    pub is_numbered: bool,
}

#[derive(Serialize, Deserialize)]
enum Step {
    Plain(Operation),
    Scan(Rows, Vec<(Column, usize)>),
    Transduce(Box<Call>),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Rows {
    Files {
        address: String,
        is_shared: bool,
    },
    Partition,
    /// By their place after the program's first part.
    Given {
        part: usize,
        is_shared: bool,
    },
    Received {
        sender: u32,
    },
}

#[derive(Serialize, Deserialize)]
struct Call {
    name: String,
    columns: [Vec<Field>; 2],
    sorted_by: Vec<(usize, bool)>,
    batch_rows: usize,
    code: Code,
    args: Vec<Term>,
    partition: Vec<(Column, Term)>,
    order: Vec<SortKey>,
    outputs: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
enum Code {
    Kernels(Vec<Kernel>),
    Packed(Vec<u8>),
}

/// What a stage's plan reads, other than files.
#[derive(Default)]
pub(super) struct Needs<'p> {
    pub given: Vec<&'p Plan>,
    pub senders: Vec<&'p Exchange>,
    pub held: Option<(&'p Held, Vec<usize>)>,
}

/// Why no task can run this operation, if none can.
pub(crate) fn refusal(plan: &Plan) -> Option<String> {
    match step(plan, &mut Needs::default()) {
        Ok(step) => wire::refusal(&step),
        Err(why) => Some(why.message),
    }
}

fn step<'p>(plan: &'p Plan, needs: &mut Needs<'p>) -> Result<Step> {
    let (source, fields) = match plan.operation() {
        Operation::Scan(source, fields) => (source, fields),
        Operation::Transduce(call) => return Ok(Step::Transduce(Box::new(Call::of(call)?))),
        Operation::Iterate(_) | Operation::Delegate(_) => {
            return Err(Error::query("the driver runs loops"));
        }
        other => return Ok(Step::Plain(other.clone())),
    };
    let files = |source: Option<&Arc<dyn Source>>, is_shared| {
        let address = source.and_then(|it| it.address());
        let address = address.ok_or_else(|| Error::query("the executors cannot read it"))?;
        address.map(|address| Rows::Files { address, is_shared })
    };
    let rows = match Inlet::scanned_by(plan).map(|it| &it.supply) {
        None => files(Sited::of(&**source).and_then(|it| it.rows.as_ref().ok()), false)?,
        Some(Supply::Share(source)) => files(Some(source), true)?,
        Some(Supply::Partition(held)) => {
            needs.held = Some((held, fields.iter().map(|it| it.1).collect()));
            Rows::Partition
        }
        Some(Supply::Given { plan, is_shared }) => {
            needs.given.push(plan);
            Rows::Given { part: needs.given.len() - 1, is_shared: *is_shared }
        }
        Some(Supply::Received(exchange)) => {
            needs.senders.push(exchange);
            Rows::Received { sender: needs.senders.len() as u32 - 1 }
        }
    };
    Ok(Step::Scan(rows, fields.clone()))
}

impl Call {
    fn of(call: &Transduce) -> Result<Call> {
        let Transduce { transducer, body, args, partition, order, outputs } = call.clone();
        let name = transducer.name().to_owned();
        let code = match body {
            Body::Kernels(kernels) => Code::Kernels(kernels),
            Body::Batches(_, Some(pack)) => Code::Packed(pack()?),
            _ => return Err(Error::query(format!("`{name}` cannot be sent"))),
        };
        let columns = [transducer.inputs(), transducer.outputs()].map(<[Field]>::to_vec);
        let Transducer { sorted_by, batch_rows, .. } = transducer;
        Ok(Call { name, columns, sorted_by, batch_rows, code, args, partition, order, outputs })
    }

    fn operation(self, host: &dyn Host) -> Result<Operation> {
        let Call { name, columns, sorted_by, batch_rows, code, args, partition, order, outputs } =
            self;
        let body = match code {
            Code::Kernels(kernels) => Body::Kernels(kernels),
            Code::Packed(code) => host.unpack(&code)?,
        };
        let [inputs, own] = columns
            .each_ref()
            .map(|fields| Vec::from_iter(fields.iter().map(|it| (&*it.name, it.ty.clone()))));
        let mut transducer = Transducer::of_body(&name, &inputs, &own, body.clone())?;
        (transducer.sorted_by, transducer.batch_rows) = (sorted_by, batch_rows);
        let call = Transduce { transducer, body, args, partition, order, outputs };
        Ok(Operation::Transduce(Box::new(call)))
    }
}

impl Program {
    pub fn of(plan: &Plan, tasks: usize, sending: Sending) -> Result<(Program, Needs<'_>)> {
        let (mut program, mut needs) =
            (Program { steps: Vec::new(), tasks, sending }, Needs::default());
        program.add(plan, &mut needs, &mut FxHashMap::default())?;
        Ok((program, needs))
    }

    fn add<'p>(
        &mut self,
        plan: &'p Plan,
        needs: &mut Needs<'p>,
        known: &mut FxHashMap<&'p Plan, usize>,
    ) -> Result<usize> {
        if let Some(at) = known.get(plan) {
            return Ok(*at);
        }
        let inputs = plan.inputs().iter().map(|it| deeper(|| self.add(it, needs, known)));
        let inputs = inputs.collect::<Result<_>>()?;
        self.steps.push((step(plan, needs)?, inputs));
        Ok(*known.entry(plan).or_insert(self.steps.len() - 1))
    }

    /// The version has a line of its own, so that any other version can read it.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = format!("{VERSION}\n").into_bytes();
        serde_json::to_writer(&mut bytes, self).map_err(|why| Error::query(why.to_string()))?;
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Program> {
        let text = String::from_utf8_lossy(bytes);
        match text.split_once('\n').unwrap_or_default() {
            (VERSION, json) => serde_json::from_str(json)
                .map_err(|why| Error::data(format!("a task's plan cannot be read: {why}"))),
            (other, _) => Err(Error::data(format!(
                "an executor has Spelter {VERSION}, but the driver has {other}"
            ))),
        }
    }

    /// `scan` gives the plan for some rows, as these columns.
    pub fn plan(
        &mut self,
        host: &dyn Host,
        mut scan: impl FnMut(Rows, Vec<(Column, usize)>) -> Result<Plan>,
    ) -> Result<Plan> {
        let mut plans = Vec::<Plan>::new();
        for (step, inputs) in std::mem::take(&mut self.steps) {
            let inputs: Vec<Plan> = inputs.iter().map(|at| plans[*at].clone()).collect();
            let plan = match step {
                Step::Plain(operation) => Plan::new(operation, inputs),
                Step::Scan(rows, fields) => scan(rows, fields)?,
                Step::Transduce(call) => Plan::new(call.operation(host)?, inputs),
            };
            plan.columns().iter().for_each(Column::reserve);
            plans.push(plan);
        }
        plans.pop().ok_or_else(|| Error::data("a task's plan is empty"))
    }
}
