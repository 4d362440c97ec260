//! Prints a low-level function without lanes as a GPU's kernel, in the C that OpenCL and CUDA share.
//!
//! Each instruction is one statement. Integers are unsigned, so that they wrap, and nothing that C
//! leaves undefined is relied on.

use std::fmt::Write;

use spelter_ir::Scalar;
use spelter_runtime::Status;
use spelter_runtime::device::stage::THREADS;

use crate::lir::{Access, Bin, Cmp, Function, Gpu, Inst, Kind, Op, Reg, Rounding, Shift};

pub(crate) fn print(f: &Function) -> String {
    let (cancelled, prelude) = (Status::CANCELLED.0, include_str!("prelude.h"));
    let mut text =
        format!("#define MOST_THREADS {THREADS}\n#define CANCELLED {cancelled}\n{prelude}\n");
    text += "KERNEL stage(volatile GLOBAL u32 *stop";
    (0..f.params).for_each(|param| _ = write!(text, ", GLOBAL u8 *p{param}"));
    text += ") {\n  BEGIN\n";
    let row = |&reg: &Reg| match f.inst(reg).op {
        Op::Gpu(Gpu::Share(row)) => Some(row),
        _ => None,
    };
    if let Some(last) = f.order.iter().filter_map(row).max() {
        _ = writeln!(text, "  SHARED u64 shared[{}][MOST_THREADS];", last + 1);
    }
    let mut is_used = vec![false; f.vars.len()];
    for &reg in &f.order {
        if let Op::Get(var) | Op::Set(var) = f.inst(reg).op
            && !std::mem::replace(&mut is_used[var.0 as usize], true)
        {
            _ = writeln!(text, "  {} v{} = 0;", type_of(f.vars[var.0 as usize].kind), var.0);
        }
    }
    let mut printer = Printer { f, text, depth: 1, attempts: 0 };
    // A kernel returns nothing, so the function's own last `Return` is left out.
    f.order[..f.order.len() - 1].iter().for_each(|&reg| printer.statement(reg));
    printer.text + "}\n"
}

struct Printer<'f> {
    f: &'f Function,
    text: String,
    depth: usize,
    /// How many have ended.
    attempts: usize,
}

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::I32 => "u32",
        Kind::I64 => "u64",
        Kind::F32 => "f32",
        Kind::F64 => "f64",
        Kind::M32 | Kind::M64 => "bool",
    }
}

fn signed(kind: Kind, value: &str) -> String {
    match kind {
        Kind::I32 => format!("(i32){value}"),
        Kind::I64 => format!("(i64){value}"),
        _ => value.into(),
    }
}

fn bits(kind: Kind, value: &str) -> String {
    match kind {
        Kind::F32 => format!("F32_BITS({value})"),
        Kind::F64 => format!("F64_BITS({value})"),
        _ => value.into(),
    }
}

fn from_bits(kind: Kind, bits: &str) -> String {
    match kind {
        Kind::F32 => format!("AS_F32((u32)({bits}))"),
        Kind::F64 => format!("AS_F64({bits})"),
        Kind::M32 | Kind::M64 => format!("({bits} != 0)"),
        _ => format!("({})({bits})", type_of(kind)),
    }
}

fn element(Access { element, offset }: Access, args: &[String]) -> String {
    let ty = if element == Scalar::Bool { Scalar::U8 } else { element };
    let offset = if offset == 0 { String::new() } else { format!(" + (i64){offset}") };
    format!("AT({ty}, {} + {} * {}{offset})", args[0], args[1], element.bytes())
}

fn compare(test: Cmp, kind: Kind, a: &str, b: &str) -> String {
    match test {
        Cmp::Eq => format!("{a} == {b}"),
        Cmp::Ne => format!("{a} != {b}"),
        Cmp::Lt => format!("{} < {}", signed(kind, a), signed(kind, b)),
        Cmp::Le => format!("{} <= {}", signed(kind, a), signed(kind, b)),
        Cmp::UnsignedLt => format!("{a} < {b}"),
        Cmp::UnsignedLe => format!("{a} <= {b}"),
    }
}

fn shift(shift: Shift, kind: Kind, value: &str, count: &str) -> String {
    match shift {
        Shift::Left => format!("{value} << {count}"),
        Shift::Right => format!("{value} >> {count}"),
        Shift::SignedRight => format!("{} >> {count}", signed(kind, value)),
    }
}

fn binary(bin: Bin, kind: Kind, a: &str, b: &str) -> String {
    let not = if kind.is_mask() { "!" } else { "~" };
    let logic = |not: &str, symbol| {
        let result = format!("{not}{} {symbol} {}", bits(kind, a), bits(kind, b));
        if kind.is_float() { from_bits(kind, &result) } else { result }
    };
    let pick = |test, first, second| format!("{} ? {a} : {b}", compare(test, kind, first, second));
    match bin {
        Bin::Add => format!("{a} + {b}"),
        Bin::Sub => format!("{a} - {b}"),
        Bin::Mul => format!("{a} * {b}"),
        Bin::Div if kind.is_float() => format!("EXACT({a}) / {b}"),
        Bin::Div => format!("{} / {}", signed(kind, a), signed(kind, b)),
        Bin::UnsignedDiv => format!("{a} / {b}"),
        Bin::And => logic("", "&"),
        Bin::Or => logic("", "|"),
        Bin::Xor => logic("", "^"),
        Bin::AndNot => logic(not, "&"),
        Bin::Min => pick(Cmp::Lt, a, b),
        Bin::Max => pick(Cmp::Lt, b, a),
        Bin::UnsignedMin => pick(Cmp::UnsignedLt, a, b),
        Bin::UnsignedMax => pick(Cmp::UnsignedLt, b, a),
        Bin::ShiftBy(way) => shift(way, kind, a, &format!("({b} & {})", kind.bytes() * 8 - 1)),
        Bin::MulHigh => format!("MUL_HIGH({a}, {b})"),
        Bin::MulHalves => unreachable!("it needs lanes"),
    }
}

impl Printer<'_> {
    fn line(&mut self, line: &str) {
        self.depth -= usize::from(line.starts_with('}'));
        _ = writeln!(self.text, "{:indent$}{line}", "", indent = 2 * self.depth.min(40));
        self.depth += usize::from(line.ends_with('{'));
    }

    fn operand(&self, reg: Reg) -> String {
        let Inst { op: Op::Const(known), ty, .. } = self.f.inst(reg) else {
            return format!("r{}", reg.0);
        };
        match ty.kind {
            Kind::I32 => format!("{known}u"),
            Kind::I64 => format!("(u64){known}ul"),
            Kind::F32 | Kind::F64 => from_bits(ty.kind, &format!("{known:#x}ul")),
            Kind::M32 | Kind::M64 => (*known != 0).to_string(),
        }
    }

    fn statement(&mut self, reg: Reg) {
        let inst = self.f.inst(reg);
        let args: Vec<String> = inst.args.iter().map(|&arg| self.operand(arg)).collect();
        let kind_of = |arg: usize| self.f.inst(inst.args[arg]).ty.kind;
        let line = match inst.op {
            Op::Const(_) => return,
            Op::Set(var) => format!("v{} = {};", var.0, args[0]),
            Op::Store { access, .. } => format!("{} = {};", element(access, &args), args[2]),
            Op::If { test, .. } => {
                format!("if ({}) {{", compare(test, kind_of(0), &args[0], &args[1]))
            }
            Op::Else => "} else {".into(),
            Op::Loop => "for (;;) {".into(),
            Op::BreakIf(test) => {
                format!("if ({}) break;", compare(test, kind_of(0), &args[0], &args[1]))
            }
            Op::EndIf | Op::EndLoop => "}".into(),
            Op::Return => format!("FAIL({}) goto resume{};", args[0], self.attempts),
            Op::Gpu(Gpu::Resume) => {
                self.attempts += 1;
                format!("resume{}:;", self.attempts - 1)
            }
            Op::Gpu(Gpu::Blame) => format!("first = {}; second = {};", args[0], args[1]),
            Op::Gpu(Gpu::Barrier) => "BARRIER;".into(),
            Op::Gpu(Gpu::Share(row)) => {
                format!("shared[{row}][THREAD] = {};", bits(kind_of(0), &args[0]))
            }
            _ => {
                let given = if args.is_empty() { inst.ty.kind } else { kind_of(0) };
                format!(
                    "{} r{} = {};",
                    type_of(inst.ty.kind),
                    reg.0,
                    expression(inst, given, &args)
                )
            }
        };
        self.line(&line);
    }
}

/// `given` is the kind of the first argument.
fn expression(inst: &Inst, given: Kind, args: &[String]) -> String {
    let (kind, first) = (inst.ty.kind, args.first().map_or("", String::as_str));
    let ty = type_of(kind);
    match inst.op {
        Op::Param(index) => format!("ADDRESS(p{index})"),
        Op::Get(var) => format!("v{}", var.0),
        Op::Load(access) => element(access, args),
        Op::Poll => "INTERRUPTED".into(),
        Op::Bin(bin) => binary(bin, kind, first, &args[1]),
        Op::Shift(way, count) => shift(way, kind, first, &count.to_string()),
        Op::Cmp(test) => compare(test, given, first, &args[1]),
        Op::Sqrt => format!("sqrt(EXACT({first}))"),
        Op::Round(Rounding::Even) => format!("rint({first})"),
        Op::Round(Rounding::Down) => format!("floor({first})"),
        Op::Round(Rounding::Up) => format!("ceil({first})"),
        Op::Round(Rounding::TowardsZero) => format!("trunc({first})"),
        Op::Fma { negate_product, negate_addend } => {
            let [product, addend] =
                [negate_product, negate_addend].map(|it| if it { "-" } else { "" });
            format!("fma({product}{first}, {}, {addend}{})", args[1], args[2])
        }
        Op::Select => format!("{first} ? {} : {}", args[1], args[2]),
        Op::Bitcast => from_bits(kind, &bits(given, first)),
        Op::ToFloat | Op::Widen { signed: true, .. } => format!("({ty}){}", signed(given, first)),
        Op::Widen { .. } | Op::Narrow => format!("({ty}){first}"),
        Op::ToInteger => {
            let (width, whole) = (kind.bytes() * 8, signed(kind, first));
            let limit = format!("({})0x1p{}", type_of(given), width - 1);
            format!("fabs({first}) < {limit} ? ({ty}){whole} : ({ty})1 << {}", width - 1)
        }
        Op::Gpu(Gpu::Thread) => "THREAD".into(),
        Op::Gpu(Gpu::Threads) => "THREADS".into(),
        Op::Gpu(Gpu::Group) => "GROUP".into(),
        Op::Gpu(Gpu::Failed) => "failed".into(),
        Op::Gpu(Gpu::Shared(row)) => from_bits(kind, &format!("shared[{row}][{first}]")),
        Op::Gpu(Gpu::Remainder) => format!("fmod({first}, {})", args[1]),
        op => unreachable!("a GPU's kernel has no {op:?}"),
    }
}
