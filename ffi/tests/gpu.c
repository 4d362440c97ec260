// A column that stays on a GPU between evaluations. Without one, PoCL stands in.

#include "support.h"

int main(void) {
  static int64_t values[5000];
  for (size_t at = 0; at < COUNT(values); at++) values[at] = (int64_t)at;
  SpelterSettings *settings;
  OK(spelter_settings_new(&settings));
  FAILS(spelter_settings_set(settings, "device", "tpu"), INVALID_ARGUMENT, "`tpu`");
  if (spelter_settings_set(settings, "device", "gpu") && !getenv("SPELTER_TEST_SERVERS")) {
    fprintf(stderr, "left out: %s\n", spelter_last_error());
    return 0;
  }
  OK(spelter_settings_set(settings, "device", "gpu"));
  OK(spelter_settings_set(settings, "strict", "true"));
  OK(spelter_settings_set(settings, "keep_on_device", "true"));

  SpelterLazy *data;
  OK(spelter_to_device(settings, COLUMN("i64", values), &data));
  for (int round = 0; round < 3; round++) {
    OK(spelter_evaluate(settings, LIST(APPLY("|v: vec[i64]| map(v, |x| x * 2L)", kept(data))), 1, &data));
  }
  CHECK(((const int64_t *)address_of(kept(data), "i64"))[4999] == 8 * 4999);

  SpelterLazy *sorted = APPLY("|v: vec[i64]| sorted(v)", data);
  FAILS(spelter_evaluate(settings, LIST(sorted), 1, &data), FAULT, "instead of the GPU");
  free_kept();
  spelter_settings_free(settings);
}
