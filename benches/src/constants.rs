//! The workloads' parameters, as in `peers/`.

pub const RATE: f64 = 0.02;
pub const VOLATILITY: f64 = 0.30;
pub const DRIFT: f64 = RATE + 0.5 * VOLATILITY * VOLATILITY;
/// The normal CDF of Abramowitz and Stegun 26.2.17.
pub const P: f64 = 0.2316419;
pub const PDF: f64 = 0.3989422804014327;
pub const B: [f64; 5] = [0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429];

pub const RADIANS: f64 = std::f64::consts::PI / 180.0;
pub const DIAMETER: f64 = 12742.0;
pub const LATITUDE: f64 = 40.671;
pub const LONGITUDE: f64 = -73.985;

pub const STEPS: i32 = 64;
pub const BINS: usize = 1024;
/// The year 1994, in days since 1970.
pub const SHIPPED: std::ops::Range<i32> = 8766..9131;
