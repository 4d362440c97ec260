// The Arrow C Data Interface, with arrays laid out by hand as its specification says.

#include "support.h"

typedef struct ArrowSchema Schema;
typedef struct ArrowArray Array;

static int releases;

static void release_schema(Schema *schema) { schema->release = NULL; }

static void release_array(Array *array) {
  array->release = NULL;
  releases++;
}

#define SCHEMA(text, ...) (&(Schema){.format = text, .release = release_schema, __VA_ARGS__})
#define ARRAY(first, rows, ...) \
  (&(Array){.offset = first, .length = rows, .release = release_array, __VA_ARGS__})
#define BUFFERS(...) \
  .buffers = (const void *[]){__VA_ARGS__}, .n_buffers = COUNT(((const void *[]){__VA_ARGS__}))
#define CHILDREN(type, ...) \
  .children = (type *[]){__VA_ARGS__}, .n_children = COUNT(((type *[]){__VA_ARGS__}))
#define LEAF(text) SCHEMA(text, .name = "leaf")

static const int32_t numbers[] = {10, 11, 12, 13, 14, 15, 16, 17, 18, 19};

static SpelterLazy *imported(const Schema *schema, Array *array) {
  SpelterLazy *handle;
  OK(spelter_from_arrow(schema, array, &handle));
  CHECK(array->release == NULL);
  return kept(handle);
}

// Whether the vectors of `handle` are those of an expression in the text form.
static int equals(const SpelterLazy *handle, const char *expression) {
  char *type, text[400];
  OK(spelter_type(handle, &type));
  snprintf(text, sizeof text, "|v: %s| i64(v == %s)", type, expression);
  spelter_string_free(type);
  return as_i64(evaluated(APPLY(text, handle))) == 1;
}

static void numbers_are_shared_from_their_offset(void) {
  SpelterLazy *handle = imported(LEAF("i"), ARRAY(2, 3, BUFFERS(NULL, numbers)));
  CHECK(address_of(handle, "i32") == numbers + 2 && HOLDS(handle, "i32", int32_t, 12, 13, 14));
  CHECK(releases == 0);
  free_kept();
  CHECK(releases == 1);
  CHECK(has_type(imported(LEAF("tdD"), ARRAY(0, 1, BUFFERS(NULL, numbers))), "vec[i32]"));
  CHECK(has_type(imported(LEAF("tsu:UTC"), ARRAY(0, 0, BUFFERS(NULL, NULL))), "vec[i64]"));
}

static void bools_are_unpacked_and_packed(void) {
  const uint8_t bits[] = {0xa5, 0x0e};
  SpelterLazy *handle = imported(LEAF("b"), ARRAY(2, 10, BUFFERS(NULL, bits)));
  CHECK(HOLDS(handle, "bool", uint8_t, 1, 0, 0, 1, 0, 1, 0, 1, 1, 1));
  Schema schema;
  Array array;
  OK(spelter_to_arrow(handle, &schema, &array));
  CHECK(!strcmp(schema.format, "b") && array.length == 10 &&
        !memcmp(array.buffers[1], "\xa9\x03", 2));
  schema.release(&schema);
  array.release(&array);
}

static void strings_of_every_layout_are_read(void) {
  const char *bytes = "abcdef", *long_text = "..thirteen byte";
  const int32_t narrow[] = {0, 1, 3, 3, 6};
  const int64_t wide[] = {0, 1, 3, 3, 6}, sizes[] = {15};
  const char *expected = "[\"bc\", \"\", \"def\"]";
  CHECK(equals(imported(LEAF("u"), ARRAY(1, 3, BUFFERS(NULL, narrow, bytes))), expected));
  SpelterLazy *large = imported(LEAF("Z"), ARRAY(1, 3, BUFFERS(NULL, wide, bytes))), *items;
  const size_t *offsets;
  size_t length;
  OK(spelter_get_nested(large, &offsets, &length, &items));
  CHECK(equals(large, expected) && address_of(kept(items), "i8") == bytes + 1);
  CHECK(equals(imported(LEAF("w:2"), ARRAY(1, 2, BUFFERS(NULL, bytes))), "[\"cd\", \"ef\"]"));
  const char views[] =
      "\1\0\0\0x\0\0\0\0\0\0\0\0\0\0\0"
      "\14\0\0\0twelve bytes"
      "\15\0\0\0thir\0\0\0\0\2\0\0\0";
  CHECK(equals(imported(LEAF("vu"), ARRAY(1, 2, BUFFERS(NULL, views, long_text, sizes))),
               "[\"twelve bytes\", \"thirteen byte\"]"));
  CHECK(has_type(imported(LEAF("u"), ARRAY(0, 0, BUFFERS(NULL, NULL, NULL))), "vec[vec[i8]]"));
}

static void the_offsets_of_parents_and_children_add_up(void) {
  const int32_t ends[] = {0, 0, 1, 3, 4};
  Schema *schema =
      SCHEMA("+s", CHILDREN(Schema, LEAF("i"), SCHEMA("+l", CHILDREN(Schema, LEAF("i"))),
                            SCHEMA("+w:2", CHILDREN(Schema, LEAF("i")))));
  Array *array = ARRAY(
      1, 2, BUFFERS(NULL),
      CHILDREN(
          Array, ARRAY(3, 5, BUFFERS(NULL, numbers)),
          ARRAY(1, 3, BUFFERS(NULL, ends), CHILDREN(Array, ARRAY(5, 4, BUFFERS(NULL, numbers)))),
          ARRAY(1, 3, BUFFERS(NULL), CHILDREN(Array, ARRAY(1, 8, BUFFERS(NULL, numbers))))));
  CHECK(equals(imported(schema, array), "[{14, [16, 17], [15, 16]}, {15, [18], [17, 18]}]"));
  free_kept();
  // A parent releases its own children.
  CHECK(releases == 1);
}

static void a_null_is_an_error_only_where_it_is_used(void) {
  const uint8_t valid[] = {0xef};
  SpelterLazy *out;
  Schema *schema = SCHEMA("+s", CHILDREN(Schema, SCHEMA("i", .name = "fare")));
  Array *fares = ARRAY(1, 7, .null_count = -1, BUFFERS(valid, numbers));
  FAILS(spelter_from_arrow(schema, ARRAY(2, 2, BUFFERS(NULL), CHILDREN(Array, fares)), &out),
        INVALID_ARGUMENT, "child `fare` of the Arrow array has a null in row 3");
  CHECK(out == NULL && releases == 1);
  SpelterLazy *clear = imported(schema, ARRAY(0, 3, BUFFERS(NULL), CHILDREN(Array, fares)));
  CHECK(HOLDS(field(clear, 0), "i32", int32_t, 11, 12, 13));
  free_kept();
}

static void bad_arrays_are_refused(void) {
  const int32_t falling[] = {0, 2, 1}, beyond[] = {0, 11}, negative[] = {-1, 0};
  Schema *lists = SCHEMA("+l", CHILDREN(Schema, LEAF("i"))), schema;
  Array *items = ARRAY(0, 10, BUFFERS(NULL, numbers)), array;
  SpelterLazy *out;
#define REFUSED(schema, array, code, words) \
  FAILS(spelter_from_arrow(schema, array, &out), code, words)
  REFUSED(LEAF("e"), ARRAY(0, 1, BUFFERS(NULL, numbers)), WRONG_TYPE, "format `e`");
  REFUSED(SCHEMA("i", .dictionary = LEAF("u")), ARRAY(0, 1, BUFFERS(NULL, numbers)), WRONG_TYPE,
          "dictionary");
  REFUSED(LEAF("i"), ARRAY(0, -1, BUFFERS(NULL, numbers)), INVALID_ARGUMENT, "negative");
  REFUSED(LEAF("i"), ARRAY(0, 1, BUFFERS(NULL)), INVALID_ARGUMENT, "lacks buffer 1");
  REFUSED(lists, ARRAY(0, 2, BUFFERS(NULL, falling), CHILDREN(Array, items)), INVALID_ARGUMENT,
          "out of order");
  REFUSED(lists, ARRAY(0, 1, BUFFERS(NULL, beyond), CHILDREN(Array, items)), INVALID_ARGUMENT,
          "11 are needed");
  REFUSED(lists, ARRAY(0, 1, BUFFERS(NULL, negative), CHILDREN(Array, items)), INVALID_ARGUMENT,
          "negative");
  REFUSED(lists, ARRAY(0, 1, BUFFERS(NULL, falling)), INVALID_ARGUMENT, "children");
  REFUSED(LEAF("+s"), ARRAY(0, 1, BUFFERS(NULL)), INVALID_ARGUMENT, "needs a field");
  REFUSED(NULL, items, NULL_ARGUMENT, "`schema`");
  CHECK(releases == 10);
  REFUSED(LEAF("i"), items, INVALID_ARGUMENT, "already released");
  REFUSED(LEAF("i"), NULL, NULL_ARGUMENT, "`array`");
  FAILS(spelter_to_arrow(NULL, &schema, &array), NULL_ARGUMENT, "`handle`");
  FAILS(spelter_to_arrow(evaluated(apply("one", "|| 1", NULL, 0)), &schema, &array), WRONG_TYPE,
        "a vector");
}

static void results_are_shared_and_outlive_their_handles(void) {
  const char *rows = "[{1.5, \"ab\", [1, 2]}, {2.5, \"c\", [3]}]";
  char text[100];
  snprintf(text, sizeof text, "|| %s", rows);
  SpelterLazy *result = evaluated(apply("rows", text, NULL, 0));
  Schema schema;
  Array array;
  OK(spelter_to_arrow(result, &schema, &array));
  CHECK(equals(imported(&schema, &array), rows));
  schema.release(&schema);

  OK(spelter_to_arrow(result, &schema, &array));
  CHECK(array.children[0]->buffers[1] == address_of(field(result, 0), "f64"));
  free_kept();
  CHECK(!strcmp(schema.format, "+s") && schema.n_children == 3 && array.length == 2);
  CHECK(!strcmp(schema.children[0]->format, "g") && !strcmp(schema.children[1]->format, "U"));
  CHECK(!strcmp(schema.children[2]->format, "+L") &&
        !strcmp(schema.children[2]->children[0]->format, "i"));
  // A consumer may move a child out, and release the rest.
  Array strings = *array.children[1];
  array.children[1]->release = NULL;
  array.release(&array);
  schema.release(&schema);
  CHECK(!array.release && !schema.release && strings.n_buffers == 3 && strings.null_count == 0);
  CHECK(!memcmp(strings.buffers[1], (int64_t[]){0, 2, 3}, 24) &&
        !memcmp(strings.buffers[2], "abc", 3));
  strings.release(&strings);

  OK(spelter_to_arrow(evaluated(apply("bytes", "|| [[-1c]]", NULL, 0)), &schema, &array));
  CHECK(!strcmp(schema.format, "Z"));
  schema.release(&schema);
  array.release(&array);
}

int main(void) {
  void (*tests[])(void) = {
      numbers_are_shared_from_their_offset,
      bools_are_unpacked_and_packed,
      strings_of_every_layout_are_read,
      the_offsets_of_parents_and_children_add_up,
      a_null_is_an_error_only_where_it_is_used,
      bad_arrays_are_refused,
      results_are_shared_and_outlive_their_handles,
  };
  for (size_t at = 0; at < COUNT(tests); at++) {
    releases = 0;
    tests[at]();
    free_kept();
  }
  spelter_clear_caches();
}
