#include "statistics.h"

static SpelterStatus apply(const char *name, const char *text, const SpelterLazy **dependencies,
                           size_t count, SpelterLazy **out) {
  SpelterFragment *fragment;
  SpelterStatus status = spelter_fragment_new(name, text, &fragment);
  if (status == SPELTER_STATUS_OK) status = spelter_apply(fragment, dependencies, count, out);
  spelter_fragment_free(fragment);
  return status;
}

SpelterStatus statistics_mean(const SpelterLazy *values, SpelterLazy **mean) {
  return apply("statistics_mean", "|v: vec[f64]| sum(v) / f64(len(v))", &values, 1, mean);
}

SpelterStatus statistics_count_below(const SpelterLazy *values, double limit, SpelterLazy **count) {
  const char *text = "|v: vec[f64], limit: f64| len(filter(v, |x| x < limit))";
  // The limit is an argument, not part of the text, so another one compiles nothing.
  SpelterLazy *bound;
  SpelterStatus status = spelter_scalar("f64", &limit, &bound);
  const SpelterLazy *dependencies[] = {values, bound};
  if (status == SPELTER_STATUS_OK)
    status = apply("statistics_count_below", text, dependencies, 2, count);
  spelter_lazy_free(bound);
  return status;
}
