// What the tests of spelter.h share. A handle that is `kept` is freed by `free_kept`.
#include <spelter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == SPELTER_STATUS_OK)
#define FAILS(call, code, words) \
  CHECK((call) == SPELTER_STATUS_##code && strstr(spelter_last_error(), words))
#define LIST(...) ((const SpelterLazy *[]){__VA_ARGS__})
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define APPLY(text, ...) apply("test", text, LIST(__VA_ARGS__), COUNT(LIST(__VA_ARGS__)))
#define COLUMN(type, values) column(type, values, COUNT(values))
// Whether a data handle is a vector of these scalars.
#define HOLDS(handle, type, c_type, ...) \
  holds(handle, type, (c_type[]){__VA_ARGS__}, sizeof((c_type[]){__VA_ARGS__}), sizeof(c_type))

static inline void check(int holds, const char *text, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, text, spelter_last_error());
  exit(EXIT_FAILURE);
}

static SpelterLazy *all_kept[256];
static size_t kept_count;

static inline SpelterLazy *kept(SpelterLazy *handle) {
  CHECK(kept_count < COUNT(all_kept));
  return all_kept[kept_count++] = handle;
}

static inline void free_kept(void) {
  while (kept_count) {
    spelter_lazy_free(all_kept[--kept_count]);
    all_kept[kept_count] = NULL;
  }
}

static inline SpelterLazy *column(const char *type, const void *values, size_t length) {
  SpelterLazy *handle;
  OK(spelter_column(type, values, length, NULL, NULL, &handle));
  return kept(handle);
}

static inline SpelterLazy *apply(const char *name, const char *text,
                                 const SpelterLazy **dependencies, size_t count) {
  SpelterFragment *fragment;
  SpelterLazy *handle;
  OK(spelter_fragment_new(name, text, &fragment));
  OK(spelter_apply(fragment, dependencies, count, &handle));
  spelter_fragment_free(fragment);
  return kept(handle);
}

static inline SpelterLazy *evaluated(const SpelterLazy *handle) {
  SpelterLazy *result;
  OK(spelter_evaluate(NULL, &handle, 1, &result));
  return kept(result);
}

static inline SpelterLazy *field(const SpelterLazy *handle, size_t index) {
  SpelterLazy *part;
  OK(spelter_get_field(handle, index, &part));
  return kept(part);
}

static inline int64_t as_i64(const SpelterLazy *handle) {
  int64_t value;
  OK(spelter_get_scalar(handle, "i64", &value));
  return value;
}

static inline const void *address_of(const SpelterLazy *handle, const char *type) {
  const void *values;
  size_t length;
  OK(spelter_get_column(handle, type, &values, &length));
  return values;
}

static inline int holds(const SpelterLazy *handle, const char *type, const void *expected,
                        size_t bytes, size_t width) {
  const void *values;
  size_t length;
  OK(spelter_get_column(handle, type, &values, &length));
  return length * width == bytes && !memcmp(values, expected, bytes);
}

static inline int has_type(const SpelterLazy *handle, const char *expected) {
  char *type;
  OK(spelter_type(handle, &type));
  int is_same = !strcmp(type, expected);
  spelter_string_free(type);
  return is_same;
}
