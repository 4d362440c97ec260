// A library that converts units. It knows nothing of the statistics library.
#include <spelter.h>

// Both handles are vectors of f64.
SpelterStatus units_to_celsius(const SpelterLazy *fahrenheit, SpelterLazy **celsius);
