// A library of statistics. It knows nothing of the units library.
#include <spelter.h>

// `values` is a vector of f64. The mean is an f64, and the count is an i64.
SpelterStatus statistics_mean(const SpelterLazy *values, SpelterLazy **mean);
SpelterStatus statistics_count_below(const SpelterLazy *values, double limit, SpelterLazy **count);
