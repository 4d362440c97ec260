//! The opcode of each operation, for AVX2 and for AVX-512. `INVALID` marks what `emit` expands
//! before it gets here; encoding it is reported as a bug.

use iced_x86::Code::{self, *};
use spelter_ir::Scalar;

use crate::Isa;
use crate::lir::{Bin, Cmp, Kind, Shift};

/// Which operand of `a * b + c` the instruction overwrites, and which may be in memory.
#[derive(Clone, Copy)]
pub(super) enum FmaForm {
    /// `a, c, b`
    FactorLast,
    /// `a, b, c`
    AddendLast,
    /// `c, a, b`
    IntoAddend,
}

#[derive(Clone, Copy)]
pub(super) struct Opcodes {
    pub isa: Isa,
}

impl Opcodes {
    fn pick<T>(self, avx2: T, avx512: T) -> T {
        if self.isa == Isa::Avx512 { avx512 } else { avx2 }
    }

    /// Each pair is for 32-bit and for 64-bit lanes.
    fn by_width(self, kind: Kind, avx2: [Code; 2], avx512: [Code; 2]) -> Code {
        self.pick(avx2, avx512)[usize::from(kind.is_long())]
    }

    pub fn binary(self, bin: Bin, kind: Kind) -> Code {
        match bin {
            Bin::Add if kind.is_float() => self.by_width(
                kind,
                [VEX_Vaddps_ymm_ymm_ymmm256, VEX_Vaddpd_ymm_ymm_ymmm256],
                [EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er],
            ),
            Bin::Sub if kind.is_float() => self.by_width(
                kind,
                [VEX_Vsubps_ymm_ymm_ymmm256, VEX_Vsubpd_ymm_ymm_ymmm256],
                [EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er],
            ),
            Bin::Mul if kind.is_float() => self.by_width(
                kind,
                [VEX_Vmulps_ymm_ymm_ymmm256, VEX_Vmulpd_ymm_ymm_ymmm256],
                [EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er],
            ),
            Bin::Div if kind.is_float() => self.by_width(
                kind,
                [VEX_Vdivps_ymm_ymm_ymmm256, VEX_Vdivpd_ymm_ymm_ymmm256],
                [EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er],
            ),
            Bin::Min if kind.is_float() => self.by_width(
                kind,
                [VEX_Vminps_ymm_ymm_ymmm256, VEX_Vminpd_ymm_ymm_ymmm256],
                [EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae],
            ),
            Bin::Max if kind.is_float() => self.by_width(
                kind,
                [VEX_Vmaxps_ymm_ymm_ymmm256, VEX_Vmaxpd_ymm_ymm_ymmm256],
                [EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae],
            ),
            Bin::And => self.pick(VEX_Vandps_ymm_ymm_ymmm256, EVEX_Vandps_zmm_k1z_zmm_zmmm512b32),
            Bin::Or => self.pick(VEX_Vorps_ymm_ymm_ymmm256, EVEX_Vorps_zmm_k1z_zmm_zmmm512b32),
            Bin::Xor => self.pick(VEX_Vxorps_ymm_ymm_ymmm256, EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32),
            Bin::AndNot => {
                self.pick(VEX_Vandnps_ymm_ymm_ymmm256, EVEX_Vandnps_zmm_k1z_zmm_zmmm512b32)
            }
            Bin::Add => self.by_width(
                kind,
                [VEX_Vpaddd_ymm_ymm_ymmm256, VEX_Vpaddq_ymm_ymm_ymmm256],
                [EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::Sub => self.by_width(
                kind,
                [VEX_Vpsubd_ymm_ymm_ymmm256, VEX_Vpsubq_ymm_ymm_ymmm256],
                [EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::Mul => self.by_width(
                kind,
                [VEX_Vpmulld_ymm_ymm_ymmm256, INVALID],
                [EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::Min => self.by_width(
                kind,
                [VEX_Vpminsd_ymm_ymm_ymmm256, INVALID],
                [EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::Max => self.by_width(
                kind,
                [VEX_Vpmaxsd_ymm_ymm_ymmm256, INVALID],
                [EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::UnsignedMin => self.by_width(
                kind,
                [VEX_Vpminud_ymm_ymm_ymmm256, INVALID],
                [EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32, EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::UnsignedMax => self.by_width(
                kind,
                [VEX_Vpmaxud_ymm_ymm_ymmm256, INVALID],
                [EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32, EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::MulHalves => {
                self.pick(VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64)
            }
            Bin::ShiftBy(Shift::Left) => self.by_width(
                kind,
                [VEX_Vpsllvd_ymm_ymm_ymmm256, VEX_Vpsllvq_ymm_ymm_ymmm256],
                [EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::ShiftBy(Shift::Right) => self.by_width(
                kind,
                [VEX_Vpsrlvd_ymm_ymm_ymmm256, VEX_Vpsrlvq_ymm_ymm_ymmm256],
                [EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::ShiftBy(Shift::SignedRight) => self.by_width(
                kind,
                [VEX_Vpsravd_ymm_ymm_ymmm256, INVALID],
                [EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64],
            ),
            Bin::Div | Bin::UnsignedDiv | Bin::MulHigh => INVALID,
        }
    }

    pub fn mask_logic(self, bin: Bin) -> Code {
        match bin {
            Bin::And => VEX_Kandw_kr_kr_kr,
            Bin::Or => VEX_Korw_kr_kr_kr,
            Bin::Xor => VEX_Kxorw_kr_kr_kr,
            Bin::AndNot => VEX_Kandnw_kr_kr_kr,
            _ => INVALID,
        }
    }

    pub fn shift(self, shift: Shift, kind: Kind) -> Code {
        match shift {
            Shift::Left => self.by_width(
                kind,
                [VEX_Vpslld_ymm_ymm_imm8, VEX_Vpsllq_ymm_ymm_imm8],
                [EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8],
            ),
            Shift::Right => self.by_width(
                kind,
                [VEX_Vpsrld_ymm_ymm_imm8, VEX_Vpsrlq_ymm_ymm_imm8],
                [EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8],
            ),
            Shift::SignedRight => self.by_width(
                kind,
                [VEX_Vpsrad_ymm_ymm_imm8, INVALID],
                [EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8],
            ),
        }
    }

    pub fn fma(self, form: FmaForm, negate_product: bool, negate_addend: bool, kind: Kind) -> Code {
        debug_assert!(!(negate_product && negate_addend));
        match (form, negate_product, negate_addend) {
            (FmaForm::FactorLast, false, false) => self.by_width(
                kind,
                [VEX_Vfmadd132ps_ymm_ymm_ymmm256, VEX_Vfmadd132pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::FactorLast, false, true) => self.by_width(
                kind,
                [VEX_Vfmsub132ps_ymm_ymm_ymmm256, VEX_Vfmsub132pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::FactorLast, true, _) => self.by_width(
                kind,
                [VEX_Vfnmadd132ps_ymm_ymm_ymmm256, VEX_Vfnmadd132pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::AddendLast, false, false) => self.by_width(
                kind,
                [VEX_Vfmadd213ps_ymm_ymm_ymmm256, VEX_Vfmadd213pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::AddendLast, false, true) => self.by_width(
                kind,
                [VEX_Vfmsub213ps_ymm_ymm_ymmm256, VEX_Vfmsub213pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::AddendLast, true, _) => self.by_width(
                kind,
                [VEX_Vfnmadd213ps_ymm_ymm_ymmm256, VEX_Vfnmadd213pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::IntoAddend, false, false) => self.by_width(
                kind,
                [VEX_Vfmadd231ps_ymm_ymm_ymmm256, VEX_Vfmadd231pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::IntoAddend, false, true) => self.by_width(
                kind,
                [VEX_Vfmsub231ps_ymm_ymm_ymmm256, VEX_Vfmsub231pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
            (FmaForm::IntoAddend, true, _) => self.by_width(
                kind,
                [VEX_Vfnmadd231ps_ymm_ymm_ymmm256, VEX_Vfnmadd231pd_ymm_ymm_ymmm256],
                [
                    EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er,
                    EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er,
                ],
            ),
        }
    }

    /// For integers with AVX2, it takes the operands the other way round and no predicate.
    pub fn compare(self, test: Cmp, kind: Kind) -> Code {
        match test {
            _ if kind.is_float() => self.by_width(
                kind,
                [VEX_Vcmpps_ymm_ymm_ymmm256_imm8, VEX_Vcmppd_ymm_ymm_ymmm256_imm8],
                [
                    EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae,
                    EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
                ],
            ),
            Cmp::UnsignedLt | Cmp::UnsignedLe => self.by_width(
                kind,
                [INVALID, INVALID],
                [EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8, EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8],
            ),
            _ if self.isa == Isa::Avx512 => self.by_width(
                kind,
                [INVALID, INVALID],
                [EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8, EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8],
            ),
            Cmp::Eq => self.by_width(
                kind,
                [VEX_Vpcmpeqd_ymm_ymm_ymmm256, VEX_Vpcmpeqq_ymm_ymm_ymmm256],
                [INVALID, INVALID],
            ),
            Cmp::Lt => self.by_width(
                kind,
                [VEX_Vpcmpgtd_ymm_ymm_ymmm256, VEX_Vpcmpgtq_ymm_ymm_ymmm256],
                [INVALID, INVALID],
            ),
            Cmp::Ne | Cmp::Le => INVALID,
        }
    }

    pub fn blend(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vblendvps_ymm_ymm_ymmm256_ymm, VEX_Vblendvpd_ymm_ymm_ymmm256_ymm],
            [EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32, EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64],
        )
    }

    pub fn sqrt(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vsqrtps_ymm_ymmm256, VEX_Vsqrtpd_ymm_ymmm256],
            [EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er],
        )
    }

    pub fn round(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vroundps_ymm_ymmm256_imm8, VEX_Vroundpd_ymm_ymmm256_imm8],
            [
                EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae,
                EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
            ],
        )
    }

    pub fn integer_to_float(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vcvtdq2ps_ymm_ymmm256, INVALID],
            [EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er],
        )
    }

    pub fn float_to_integer(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vcvttps2dq_ymm_ymmm256, INVALID],
            [EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae],
        )
    }

    pub fn widen(self, to: Kind, signed: bool) -> Code {
        match to {
            Kind::F64 => {
                self.pick(VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae)
            }
            Kind::I64 if !signed => {
                self.pick(VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256)
            }
            _ => self.pick(VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256),
        }
    }

    pub fn narrow_floats(self) -> Code {
        self.pick(VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er)
    }

    pub fn extract_half(self) -> Code {
        self.pick(VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8)
    }

    pub fn insert_half(self) -> Code {
        self.pick(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8)
    }

    /// Permutes the 32-bit lanes within each 128 bits.
    pub fn permute_within_quarters(self) -> Code {
        self.pick(VEX_Vpermilps_ymm_ymmm256_imm8, EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8)
    }

    /// Two 32-bit lanes of one vector and two of another, alike within each 128 bits.
    pub fn shuffle_within_blocks(self) -> Code {
        self.pick(VEX_Vshufps_ymm_ymm_ymmm256_imm8, EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8)
    }

    /// Whole blocks of 128 bits from two vectors.
    pub fn shuffle_blocks(self) -> Code {
        self.pick(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, EVEX_Vshuff64x2_zmm_k1z_zmm_zmmm512b64_imm8)
    }

    pub fn pick_units(self) -> Code {
        self.pick(VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32)
    }

    pub fn compress(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [INVALID, INVALID],
            [EVEX_Vpcompressd_zmmm512_k1z_zmm, EVEX_Vpcompressq_zmmm512_k1z_zmm],
        )
    }

    pub fn broadcast(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vpbroadcastd_ymm_xmmm32, VEX_Vpbroadcastq_ymm_xmmm64],
            [EVEX_Vbroadcastss_zmm_k1z_xmmm32, EVEX_Vbroadcastsd_zmm_k1z_xmmm64],
        )
    }

    pub fn word_to_first(self) -> Code {
        self.pick(VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64)
    }

    pub fn first_to_word(self) -> Code {
        self.pick(VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm)
    }

    pub fn mask_bits(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vmovmskps_r32_ymm, VEX_Vmovmskpd_r32_ymm],
            [VEX_Kmovw_r32_kr, VEX_Kmovw_r32_kr],
        )
    }

    pub fn load_whole(self) -> Code {
        self.load(Scalar::F32)
    }

    /// Extends elements narrower than 32 bits.
    pub fn load(self, element: Scalar) -> Code {
        match (element.bytes(), element.is_signed()) {
            (1, true) => self.pick(VEX_Vpmovsxbd_ymm_xmmm64, EVEX_Vpmovsxbd_zmm_k1z_xmmm128),
            (1, false) => self.pick(VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128),
            (2, true) => self.pick(VEX_Vpmovsxwd_ymm_xmmm128, EVEX_Vpmovsxwd_zmm_k1z_ymmm256),
            (2, false) => self.pick(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256),
            (4, _) => self.pick(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512),
            _ => self.pick(VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512),
        }
    }

    pub fn load_masked(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vmaskmovps_ymm_ymm_m256, VEX_Vmaskmovpd_ymm_ymm_m256],
            [INVALID, INVALID],
        )
    }

    pub fn gather(self, kind: Kind) -> Code {
        self.by_width(
            kind,
            [VEX_Vgatherqps_xmm_vm64y_xmm, VEX_Vgatherqpd_ymm_vm64y_ymm],
            [EVEX_Vgatherqps_ymm_k1_vm64z, EVEX_Vgatherqpd_zmm_k1_vm64z],
        )
    }

    pub fn store_masked(self, element: Scalar) -> Code {
        match element.bytes() {
            1 => self.pick(INVALID, EVEX_Vpmovdb_xmmm128_k1z_zmm),
            2 => self.pick(INVALID, EVEX_Vpmovdw_ymmm256_k1z_zmm),
            4 => self.pick(VEX_Vmaskmovps_m256_ymm_ymm, EVEX_Vmovups_zmmm512_k1z_zmm),
            _ => self.pick(VEX_Vmaskmovpd_m256_ymm_ymm, EVEX_Vmovupd_zmmm512_k1z_zmm),
        }
    }

    /// For elements narrower than 32 bits, it takes the number of one.
    pub fn store_first(self, element: Scalar) -> Code {
        match element.bytes() {
            1 => self.pick(VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8),
            2 => self.pick(VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8),
            4 => self.pick(VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm),
            _ => self.pick(VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm),
        }
    }

    pub fn store_whole(self, streaming: bool) -> Code {
        match streaming {
            true => self.pick(VEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m512_zmm),
            false => self.pick(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm),
        }
    }
}
