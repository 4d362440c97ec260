#include "units.h"

SpelterStatus units_to_celsius(const SpelterLazy *fahrenheit, SpelterLazy **celsius) {
  const char *text = "|degrees: vec[f64]| map(degrees, |x| (x - 32.0) / 1.8)";
  SpelterFragment *convert;
  SpelterStatus status = spelter_fragment_new("units_to_celsius", text, &convert);
  if (status == SPELTER_STATUS_OK) status = spelter_apply(convert, &fahrenheit, 1, celsius);
  spelter_fragment_free(convert);
  return status;
}
