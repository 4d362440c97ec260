//! When each value is alive, and which values can share a register so that copies vanish.
//!
//! The instruction at position `p` reads at time `2p` and writes at `2p + 1`. A *web* is a set of
//! values and at most one variable that live in one place, over one interval of time.

use crate::lir::{Function, Op, Reg, Var};

#[derive(Clone, Copy, Default)]
pub(super) struct Web {
    pub start: u32,
    pub end: u32,
    /// How often it is read and written, by a guess at how often each instruction runs.
    pub traffic: f32,
    pub is_used: bool,
}

pub(super) struct Lifetimes {
    /// Values first, then variables.
    pub webs: Vec<Web>,
    /// The web that each has joined, or itself.
    joined: Vec<u32>,
    values: usize,
}

impl Lifetimes {
    pub fn new(f: &Function) -> Lifetimes {
        let count = f.insts.len() + f.vars.len();
        let mut lifetimes = Lifetimes {
            webs: vec![Web::default(); count],
            joined: (0..count as u32).collect(),
            values: f.insts.len(),
        };
        let stretches = lifetimes.measure(f);
        lifetimes.join_variables(f, &stretches);
        lifetimes.join_overwritten(f);
        lifetimes
    }

    pub fn of_value(&self, reg: Reg) -> usize {
        let mut web = reg.index();
        while self.joined[web] as usize != web {
            web = self.joined[web] as usize;
        }
        web
    }

    pub fn of_variable(&self, var: Var) -> usize {
        self.values + var.0 as usize
    }

    /// Finds the intervals. Gives, for each position, a number that it shares only with those that
    /// run whenever it does.
    fn measure(&mut self, f: &Function) -> Vec<u32> {
        let mut loop_ends = vec![0; f.order.len()];
        let mut open = Vec::new();
        for (position, &reg) in f.order.iter().enumerate() {
            match f.inst(reg).op {
                Op::Loop => open.push(position),
                Op::EndLoop => {
                    loop_ends[open.pop().expect("a loop is open")] = 2 * position as u32 + 1
                }
                _ => {}
            }
        }
        let (mut loops, mut scopes, mut stretches) =
            (Vec::<(u32, u32)>::new(), vec![(1.0f32, 0)], Vec::new());
        for (position, &reg) in (0u32..).zip(&f.order) {
            let (inst, (frequency, stretch)) = (f.inst(reg), scopes[scopes.len() - 1]);
            stretches.push(stretch);
            let touch = |web: &mut Web, time: u32| {
                if !std::mem::replace(&mut web.is_used, true) {
                    web.start = time;
                }
                // What a loop reads from outside must last for its next round.
                let around = loops.iter().find(|&&(start, _)| start > web.start);
                web.end = web.end.max(around.map_or(time, |&(_, end)| end));
                web.traffic += frequency;
            };
            if inst.op == Op::Bitcast {
                self.joined[reg.index()] = inst.args[0].0;
                continue;
            }
            for &arg in &inst.args {
                let web = self.of_value(arg);
                touch(&mut self.webs[web], 2 * position);
            }
            if let Op::Get(var) | Op::Set(var) = inst.op {
                let web = self.of_variable(var);
                touch(&mut self.webs[web], 2 * position + u32::from(!inst.op.has_result()));
            }
            if inst.op.has_result() {
                touch(&mut self.webs[reg.index()], 2 * position + 1);
            }
            let top = scopes.len() - 1;
            match inst.op {
                Op::Loop => {
                    loops.push((2 * position, loop_ends[position as usize]));
                    scopes.push(((frequency * 8.0).min(1e12), position));
                }
                Op::If { cold, .. } => {
                    scopes.push((if cold { frequency / 256.0 } else { frequency }, position))
                }
                Op::Else | Op::BreakIf(_) => scopes[top].1 = position,
                Op::EndIf => _ = scopes.pop(),
                Op::EndLoop => _ = (scopes.pop(), loops.pop()),
                _ => {}
            }
        }
        stretches
    }

    /// Lets values be read from, and computed into, the variable that they come from or go to.
    fn join_variables(&mut self, f: &Function, stretches: &[u32]) {
        // For each variable, the times at which it is written or its contents are needed.
        let mut busy: Vec<Vec<(u32, u32)>> = vec![Vec::new(); f.vars.len()];
        let accesses =
            || (0u32..).zip(&f.order).map(|(position, &reg)| (position, reg, f.inst(reg)));
        for (position, _, inst) in accesses() {
            if let Op::Set(var) = inst.op {
                busy[var.0 as usize].push((2 * position + 1, 2 * position + 1));
            }
        }
        let writes = busy.clone();
        let overlaps = |times: &[(u32, u32)], web: Web| {
            times.iter().any(|&(start, end)| start <= web.end && end >= web.start)
        };
        for (position, reg, inst) in accesses() {
            if let Op::Get(var) = inst.op {
                let read = self.webs[reg.index()];
                let is_stable = !overlaps(&writes[var.0 as usize], read);
                busy[var.0 as usize]
                    .push((2 * position, if is_stable { read.end } else { 2 * position }));
                if is_stable {
                    self.join(reg.index(), self.of_variable(var));
                }
            }
        }
        for (position, _, inst) in accesses() {
            let Op::Set(var) = inst.op else { continue };
            let source = self.of_value(inst.args[0]);
            let written = self.webs[source];
            if self.is_temporary(f, source)
                && written.end == 2 * position
                && stretches[written.start as usize / 2] == stretches[position as usize]
                && !overlaps(&busy[var.0 as usize], written)
            {
                busy[var.0 as usize].push((written.start, written.end));
                self.join(source, self.of_variable(var));
            }
        }
    }

    /// An instruction that overwrites an operand does so in place, if that was its last use.
    fn join_overwritten(&mut self, f: &Function) {
        for (position, &reg) in (0u32..).zip(&f.order) {
            let inst = f.inst(reg);
            let candidates = match inst.op {
                Op::Fma { .. } => &inst.args[..],
                Op::Logic(_) => &inst.args[..1],
                Op::Masked(_) => &inst.args[3..],
                Op::Bin(_) | Op::Shift(..) if !inst.ty.vector => &inst.args[..1],
                _ => continue,
            };
            let dies =
                |&web: &usize| self.is_temporary(f, web) && self.webs[web].end == 2 * position;
            // The latest is the likeliest to be in a register.
            let dying = candidates
                .iter()
                .map(|&arg| self.of_value(arg))
                .filter(dies)
                .max_by_key(|&web| self.webs[web].start);
            if let Some(web) = dying.filter(|_| self.of_value(reg) == reg.index()) {
                self.join(reg.index(), web);
            }
        }
    }

    fn is_temporary(&self, f: &Function, web: usize) -> bool {
        web < self.values && !matches!(f.insts[web].op, Op::Const(_) | Op::Iota(_))
    }

    fn join(&mut self, member: usize, web: usize) {
        let (member_web, whole) = (std::mem::take(&mut self.webs[member]), &mut self.webs[web]);
        (whole.start, whole.end) =
            (whole.start.min(member_web.start), whole.end.max(member_web.end));
        whole.traffic += member_web.traffic;
        self.joined[member] = web as u32;
    }
}
