// Three calls into two separately compiled libraries become one loop, with no vector in between.
//
//   gcc -shared -fPIC units.c $(pkg-config --cflags --libs spelter) -o libunits.so
//   gcc -shared -fPIC statistics.c $(pkg-config --cflags --libs spelter) -o libstatistics.so
//   gcc main.c ./libunits.so ./libstatistics.so $(pkg-config --cflags --libs spelter) -o example

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "statistics.h"
#include "units.h"

static void must(SpelterStatus status) {
  if (status == SPELTER_STATUS_OK) return;
  fprintf(stderr, "%s\n", spelter_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  // Readings of 0 to 100 degrees Fahrenheit, each as often.
  const size_t rows = 101 * 10000;
  double *readings = malloc(rows * sizeof *readings);
  if (!readings) return EXIT_FAILURE;
  for (size_t row = 0; row < rows; row++) readings[row] = (double)(row % 101);

  SpelterLazy *fahrenheit, *celsius, *mean, *frosts, *results[2];
  must(spelter_column("f64", readings, rows, free, readings, &fahrenheit));
  must(units_to_celsius(fahrenheit, &celsius));
  must(statistics_mean(celsius, &mean));
  must(statistics_count_below(celsius, 0.0, &frosts));

  const SpelterLazy *wanted[] = {mean, frosts};
  char *plan;
  double mean_celsius;
  int64_t frost_count;
  must(spelter_explain(NULL, wanted, 2, &plan));
  must(spelter_evaluate(NULL, wanted, 2, results));
  must(spelter_get_scalar(results[0], "f64", &mean_celsius));
  must(spelter_get_scalar(results[1], "i64", &frost_count));
  printf("%s\nmean %.2f C, %" PRId64 " frosts\n", plan, mean_celsius, frost_count);

  int is_fused = strstr(plan, "After fusion: 1 loop\n") != NULL;
  int is_right = mean_celsius > 9.999999 && mean_celsius < 10.000001 && frost_count == 32 * 10000;
  spelter_string_free(plan);
  SpelterLazy *handles[] = {fahrenheit, celsius, mean, frosts, results[0], results[1]};
  for (size_t at = 0; at < sizeof handles / sizeof *handles; at++) spelter_lazy_free(handles[at]);
  return is_fused && is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
