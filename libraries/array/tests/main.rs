//! The array library against plain loops and NumPy's documented answers.

mod formulas;
