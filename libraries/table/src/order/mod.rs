//! What needs rows in order: sorts, top-k, windows and ordered folds.
