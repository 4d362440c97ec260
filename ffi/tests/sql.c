// SQL, with a stream laid out by hand as the Arrow C Stream Interface says.

#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <unistd.h>

#include "support.h"

typedef struct ArrowSchema Schema;
typedef struct ArrowArray Array;
typedef struct ArrowArrayStream Stream;

// Five rows of (n, word), which come as batches of three and two. The fourth n is null.
static const int64_t numbers[] = {10, 20, 30, 99, 50};
static const uint8_t validity[] = {0x17};
static const int32_t offsets[] = {0, 1, 3, 4, 6, 7};
static const char words[] = "aéaéa";

static int batches_given, batches_released, streams_released, fails_at;

static void release_schema(Schema *schema) { schema->release = NULL; }
static void release_column(Array *array) { array->release = NULL; }

static void release_batch(Array *array) {
  array->release = NULL;
  batches_released++;
}

static void release_stream(Stream *stream) {
  stream->release = NULL;
  streams_released++;
}

static int get_schema(Stream *stream, Schema *out) {
  static Schema fields[2], *children[] = {&fields[0], &fields[1]};
  (void)stream;
  fields[0] = (Schema){"l", "n", .flags = ARROW_FLAG_NULLABLE, .release = release_schema};
  fields[1] = (Schema){"u", "word", .release = release_schema};
  *out = (Schema){"+s", "", .n_children = 2, .children = children, .release = release_schema};
  return 0;
}

static int get_next(Stream *stream, Array *out) {
  static const void *buffers[3][3] = {{NULL}, {validity, numbers}, {NULL, offsets, words}};
  static Array columns[2][2], *children[2][2];
  int batch = batches_given;
  (void)stream;
  *out = (Array){0};
  if (batch == fails_at) return EIO;
  if (batch == 2) return 0;
  for (int column = 0; column < 2; column++) {
    columns[batch][column] = (Array){.length = 3 - batch, .null_count = column ? 0 : batch,
                                     .offset = 3 * batch, .n_buffers = 2 + column,
                                     .buffers = buffers[1 + column], .release = release_column};
    children[batch][column] = &columns[batch][column];
  }
  *out = (Array){.length = 3 - batch, .n_buffers = 1, .n_children = 2, .buffers = buffers[0],
                 .children = children[batch], .release = release_batch};
  batches_given++;
  return 0;
}

static const char *get_last_error(Stream *stream) {
  (void)stream;
  return "the disk is gone";
}

static Stream new_stream(int failing_batch) {
  batches_given = batches_released = streams_released = 0;
  fails_at = failing_batch;
  return (Stream){get_schema, get_next, get_last_error, release_stream, NULL};
}

// The one BIGINT of a table, which is freed.
static int64_t only_value(SpelterTable *table) {
  Stream stream;
  Schema schema;
  Array batch;
  int64_t value = 0, rows = 0;
  OK(spelter_table_to_stream(NULL, table, &stream));
  spelter_table_free(table);
  CHECK(!stream.get_schema(&stream, &schema));
  CHECK(schema.n_children == 1 && !strcmp(schema.children[0]->format, "l"));
  schema.release(&schema);
  while (CHECK(!stream.get_next(&stream, &batch)), batch.release) {
    const Array *column = batch.children[0];
    if (batch.length) value = ((const int64_t *)column->buffers[1])[column->offset];
    rows += batch.length;
    batch.release(&batch);
  }
  stream.release(&stream);
  CHECK(rows == 1);
  return value;
}

static int64_t answer(SpelterSession *session, const char *query,
                      const SpelterParameter *parameters, size_t count) {
  SpelterTable *table;
  OK(spelter_sql(NULL, session, query, parameters, count, &table));
  return only_value(table);
}

static int shows(SpelterSession *session, const char *query, const char *part) {
  SpelterTable *table;
  char *text;
  OK(spelter_sql(NULL, session, query, NULL, 0, &table));
  OK(spelter_table_text(NULL, table, 10, &text));
  int is_found = strstr(text, part) != NULL;
  spelter_string_free(text);
  spelter_table_free(table);
  return is_found;
}

static void streams_become_tables(void) {
  Stream stream = new_stream(-1);
  SpelterSession *session;
  SpelterTable *table, *loaded, *total;
  Schema schema;
  OK(spelter_session_new(0, &session));
  OK(spelter_table_from_stream(&stream, &table));
  CHECK(!stream.release && streams_released == 1 && batches_released == 0);
  OK(spelter_table_load(NULL, table, &loaded));
  OK(spelter_session_register(session, "t", table));
  OK(spelter_session_register(session, "kept", loaded));
  spelter_table_free(table), spelter_table_free(loaded);

  CHECK(answer(session, "SELECT count(n) FROM t", NULL, 0) == 4);
  SpelterFragment *halved;
  OK(spelter_fragment_new("halved", "|n: i64| n / 2L", &halved));
  OK(spelter_session_define(session, "halved", halved));
  spelter_fragment_free(halved);
  CHECK(answer(session, "SELECT max(halved(n)) FROM t", NULL, 0) == 25);
  CHECK(answer(session, "SELECT count(*) FROM t JOIN kept USING (word)", NULL, 0) == 13);
  CHECK(shows(session, "SELECT word || n FROM t", "é20"));
  CHECK(shows(session, "EXPLAIN SELECT n FROM t WHERE n > 12345", "12345"));

  OK(spelter_sql(NULL, session, "SELECT max(n) AS most FROM t", NULL, 0, &total));
  OK(spelter_table_schema(total, &schema));
  CHECK(!strcmp(schema.children[0]->name, "most"));
  schema.release(&schema);
  spelter_session_free(session);
  CHECK(only_value(total) == 50);
  CHECK(batches_released == 2);

  stream = new_stream(1);
  FAILS(spelter_table_from_stream(&stream, &table), INVALID_ARGUMENT, "the disk is gone");
  CHECK(!table && streams_released == 1 && batches_released == 1);
  FAILS(spelter_table_from_stream(&stream, &table), INVALID_ARGUMENT, "released");
}

static void parameters_stay_values(void) {
  SpelterSession *session;
  SpelterTable *table;
  const SpelterParameter parameters[] = {
      {.type = "i64", .value = &(int64_t){5000000000}},
      {.name = "text", .type = "text", .value = "'; DROP TABLE t; --"},
      {.type = "i32", .value = &(int32_t){-7}},
      {.type = "f64", .value = &(double){0.5}},
      {.type = "bool", .value = &(uint8_t){1}},
      {.type = "bytes", .value = "a\0b", .length = 3},
      {.type = "i64"},
  };
  const char *query = "SELECT ? + length($text) + ? + (? * 200)::int + ?::int + octet_length(?) "
                      "+ coalesce(?, 1000)";
  OK(spelter_session_new(0, &session));
  CHECK(answer(session, query, parameters, COUNT(parameters)) == 5000001116);
  FAILS(spelter_sql(NULL, session, query, parameters, 1, &table), COMPILE_ERROR, "`text`");
  FAILS(spelter_sql(NULL, session, "SELECT ?", &(SpelterParameter){.type = "u7"}, 1, &table),
        INVALID_ARGUMENT, "`u7`");
  SpelterParameter vector = {.type = "FLOAT[2]", .value = (float[]){3, 4}, .length = 8};
  CHECK(answer(session, "SELECT norm(?)::bigint", &vector, 1) == 5);
  vector.length = 4;
  FAILS(spelter_sql(NULL, session, "SELECT ?", &vector, 1, &table), INVALID_ARGUMENT, "4 bytes");
  spelter_session_free(session);
}

static void files_need_access(void) {
  char folder[] = "/tmp/spelter-XXXXXX", path[64];
  SpelterSession *closed, *open;
  SpelterParameter file = {.type = "text", .value = path};
  const char *write = "COPY (FROM range(100)) TO ?";
  const char *read = "SELECT max(range) FROM read_parquet(?)";
  CHECK(mkdtemp(folder) != NULL);
  snprintf(path, sizeof path, "%s/numbers.parquet", folder);
  OK(spelter_session_new(0, &closed));
  OK(spelter_session_new(SPELTER_READ_FILES | SPELTER_WRITE_FILES, &open));
  FAILS(spelter_sql(NULL, closed, write, &file, 1, NULL), COMPILE_ERROR, "cannot write files");
  FAILS(spelter_sql(NULL, open, read, &file, 1, NULL), INVALID_ARGUMENT, "numbers.parquet");
  OK(spelter_sql(NULL, open, write, &file, 1, NULL));
  CHECK(answer(open, read, &file, 1) == 99);
  FAILS(spelter_sql(NULL, closed, read, &file, 1, NULL), COMPILE_ERROR, "cannot read files");
  spelter_session_free(closed), spelter_session_free(open);
  CHECK(!unlink(path) && !rmdir(folder));
}

static void failures_have_their_status(void) {
  SpelterSession *session;
  SpelterSettings *settings;
  SpelterTable *table;
  Stream stream;
  FAILS(spelter_session_new(4, &session), INVALID_ARGUMENT, "access");
  OK(spelter_session_new(0, &session));
  OK(spelter_sql(NULL, session, "CREATE VIEW v AS SELECT 'x' AS word", NULL, 0, &table));
  CHECK(!table);
  FAILS(spelter_sql(NULL, session, "SELECT wrod FROM v", NULL, 0, &table), COMPILE_ERROR, "`word`");
  FAILS(spelter_sql(NULL, NULL, "SELECT 1", NULL, 0, &table), NULL_ARGUMENT, "`session`");
  FAILS(spelter_sql(NULL, session, NULL, NULL, 0, &table), NULL_ARGUMENT, "`text`");
  FAILS(spelter_session_register(session, "t", NULL), NULL_ARGUMENT, "`table`");

  OK(spelter_sql(NULL, session, "SELECT word::int FROM v", NULL, 0, &table));
  FAILS(spelter_table_to_stream(NULL, table, &stream), FAULT, "word::int");
  CHECK(!stream.release);
  spelter_table_free(table);

  OK(spelter_settings_new(&settings));
  OK(spelter_cancel(settings));
  FAILS(spelter_sql(settings, session, "CREATE TABLE t AS SELECT sum(range) FROM range(1000000)",
                    NULL, 0, NULL),
        CANCELLED, "cancel");
  spelter_settings_free(settings);
  spelter_session_free(session);
}

int main(void) {
  streams_become_tables();
  parameters_stay_values();
  files_need_access();
  failures_have_their_status();
  return 0;
}
