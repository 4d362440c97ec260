/* A client of weld.h, written as one for Weld itself would be. It exits with 0 if all is well. */

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <weld.h>

#define CHECK(condition)                                                        \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition);     \
            fprintf(stderr, "last message: %s\n", weld_error_message(error));   \
            exit(1);                                                            \
        }                                                                       \
    } while (0)

#define VEC(T) struct { T *data; int64_t len; }

__extension__ typedef __int128 Wide;
typedef VEC(int64_t) Longs;
typedef VEC(char) Text;

enum { ROWS = 20000, THREADS = 3 };

static weld_conf_t conf;
static weld_context_t context;
static weld_error_t error;
static int64_t counting[ROWS];

static weld_module_t compile(const char *code) {
    weld_module_t module = weld_module_compile(code, conf, error);
    CHECK(module && weld_error_code(error) == WELD_SUCCESS);
    return module;
}

/* Gives the result, or NULL. It outlives its module and its value, as the context owns it. */
static void *run_in(weld_context_t owner, const char *code, const void *arguments) {
    weld_module_t module = compile(code);
    weld_value_t argument = weld_value_new(arguments);
    weld_value_t result = weld_module_run(module, owner, argument, error);
    void *data = weld_value_data(result);
    CHECK((data != NULL) == (weld_error_code(error) == WELD_SUCCESS));
    weld_value_free(result);
    weld_value_free(argument);
    weld_module_free(module);
    return data;
}

static void *run(const char *code, const void *arguments) {
    void *data = run_in(context, code, arguments);
    CHECK(data);
    return data;
}

static void fails(const char *code, const void *arguments, uint64_t expected) {
    CHECK(!run_in(context, code, arguments) && weld_error_code(error) == expected);
}

static void scalars_and_vectors(void) {
    struct { int8_t k; Longs v; bool on; float f; } in = {-3, {counting, ROWS}, true, 0.5f};
    struct { bool off; Longs scaled; float f; int64_t sum; Text text; Longs same; } *out =
        run("|k: i8, v: vec[i64], on: bool, f: f32|"
            "  {!on, map(v, |x| x * i64(k)), f * f, sum(v), \"ok\", v}", &in);
    CHECK(!out->off && out->f == 0.25f && out->sum == (int64_t)ROWS * (ROWS - 1) / 2);
    CHECK(out->scaled.len == ROWS && out->same.len == ROWS);
    for (int i = 0; i < ROWS; i++) CHECK(out->scaled.data[i] == -3 * i && out->same.data[i] == i);
    CHECK(out->text.len == 2 && memcmp(out->text.data, "ok", 2) == 0);
    CHECK(*(int32_t *)run("|| 42", NULL) == 42);
}

static void arrays_of_structs(void) {
    typedef struct { int16_t id; Text name; double price; uint8_t count; } Order;
    typedef struct { Text name; int16_t id; double total; } Line;
    Order orders[] = {{1, {"zinc", 4}, 2.5, 4}, {2, {NULL, 0}, 9.0, 0}, {-3, {"tin", 3}, 0.5, 200}};
    VEC(Order) in = {orders, 3};
    VEC(Line) *out = run("|v: vec[{i16, vec[i8], f64, u8}]|"
                         "  map(filter(v, |o| o.$3 > u8(0)), |o| {o.$1, o.$0, o.$2 * f64(o.$3)})", &in);
    CHECK(out->len == 2 && out->data[0].total == 10.0 && out->data[1].total == 100.0);
    CHECK(out->data[1].id == -3 && out->data[1].name.len == 3);
    CHECK(memcmp(out->data[1].name.data, "tin", 3) == 0);
}

static void wide_integers(void) {
    typedef struct { int8_t tag; Wide value; } Tagged;
    Tagged rows[] = {{1, (Wide)1 << 100}, {2, -7}};
    struct { int8_t pad; Wide k; VEC(Tagged) rows; } in = {0, -3, {rows, 2}};
    VEC(Tagged) *out =
        run("|pad: i8, k: i128, v: vec[{i8, i128}]| map(v, |x| {x.$0, x.$1 * k})", &in);
    CHECK(out->len == 2 && out->data[0].value == -3 * ((Wide)1 << 100));
    CHECK(out->data[1].tag == 2 && out->data[1].value == 21);
}

static void a_dictionary_goes_back_in(void) {
    Longs in = {counting, 100};
    void **groups = run("|v: vec[i64]| result(for(v, groupmerger[i64, i64],"
                        "  |b, i, x| merge(b, {x % 7L, x})))", &in);
    struct { int64_t key; void *groups; } probe = {3, *groups};
    const char *lookup = "|key: i64, d: dict[i64, vec[i64]]| lookup(d, key)";
    Longs *group = run(lookup, &probe);
    CHECK(group->len == 14);
    for (int i = 0; i < 14; i++) CHECK(group->data[i] == 3 + 7 * i);
    probe.key = 7;
    fails(lookup, &probe, WELD_KEY_NOT_FOUND_ERROR);
    probe.groups = NULL;
    fails(lookup, &probe, WELD_UNKNOWN);
}

static void faults_are_codes(void) {
    Longs in = {counting, 4}, negative = {counting, -1};
    fails("|v: vec[i64]| lookup(v, 4L)", &in, WELD_ARRAY_OUT_OF_BOUNDS);
    CHECK(strstr(weld_error_message(error), "index 4 is out of range"));
    fails("|v: vec[i64]| map(rangeiter(0L, 9L, lookup(v, 0L)), |x| x)", &in, WELD_BAD_ITERATOR_LENGTH);
    fails("|v: vec[i64]| map(zip(v, [1]), |x| x.$1)", &in, WELD_MISMATCHED_ZIP_SIZE);
    fails("|v: vec[i64]| deserialize[vec[i64]](serialize(len(v)))", &in, WELD_DESERIALIZATION_ERROR);
    fails("|v: vec[i64]| assert(len(v) == 0L)", &in, WELD_ASSERTION_ERROR);
    fails("|v: vec[i64]| 1L / lookup(v, 0L)", &in, WELD_UNKNOWN);
    fails("|v: vec[i64]| sum(v)", &negative, WELD_UNKNOWN);
    fails("|v: vec[i64]| sum(v)", NULL, WELD_UNKNOWN);
    CHECK(!weld_module_compile("|x: i32| x + 1.0", conf, error));
    CHECK(weld_error_code(error) == WELD_COMPILE_ERROR);
}

static void a_context_counts_and_keeps_its_results(void) {
    const char *code = "|v: vec[i64]| map(v, |x| x + 1L)";
    weld_conf_t small = weld_conf_new();
    weld_conf_set(small, "weld.memory.limit", "400000");
    weld_context_t owner = weld_context_new(small);
    weld_conf_free(small);
    Longs in = {counting, ROWS};
    CHECK(weld_context_memory_usage(owner) == 0 && run_in(owner, code, &in));
    CHECK(weld_context_memory_usage(owner) == (int64_t)(sizeof counting + sizeof in));

    weld_module_t module = compile(code);
    weld_value_t argument = weld_value_new(&in);
    weld_value_t result = weld_module_run(module, owner, argument, error);
    CHECK(result && !weld_module_run(module, owner, argument, error));
    CHECK(weld_error_code(error) == WELD_OUT_OF_MEMORY);
    CHECK(weld_value_run(argument) == -1 && !weld_value_context(argument));
    CHECK(weld_value_run(result) >= 0);
    weld_value_free(argument);
    weld_module_free(module);
    weld_context_free(owner);

    Longs *out = weld_value_data(result);
    weld_context_t again = weld_value_context(result);
    weld_value_free(result);
    CHECK(out->len == ROWS && out->data[ROWS - 1] == ROWS);
    CHECK(weld_context_memory_usage(again) == 2 * (int64_t)(sizeof counting + sizeof in));
    weld_context_free(again);
}

static void *sum_squares(void *module) {
    Longs in = {counting, ROWS};
    weld_context_t own = weld_context_new(conf);
    weld_value_t argument = weld_value_new(&in);
    weld_value_t result = weld_module_run(module, own, argument, NULL);
    int64_t n = ROWS, *sum = weld_value_data(result);
    CHECK(sum && *sum == (n - 1) * n * (2 * n - 1) / 6);
    weld_value_free(result);
    weld_value_free(argument);
    weld_context_free(own);
    return NULL;
}

static void threads_share_a_module(void) {
    weld_module_t module = compile("|v: vec[i64]| sum(map(v, |x| x * x))");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, sum_squares, module));
    for (int i = 0; i < THREADS; i++) CHECK(!pthread_join(threads[i], NULL));
    weld_module_free(module);
}

static void bad_configurations_are_refused(void) {
    const char *bad[][2] = {
        {"weld.memory.limit", "plenty"},
        {"weld.threads", "-1"},
        {"weld.compile.enableBoundsChecks", "yes"},
        {"weld.compile.dumpCodeFormats", "weld,pdf"},
        {"weld.optimization.passes", "loop-fusion,magic"},
        {"weld.llvm.optimization.level", "high"},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        weld_conf_t wrong = weld_conf_new();
        CHECK(!weld_conf_get(wrong, bad[i][0]));
        weld_conf_set(wrong, bad[i][0], bad[i][1]);
        CHECK(strcmp(weld_conf_get(wrong, bad[i][0]), bad[i][1]) == 0);
        CHECK(!weld_context_new(wrong) && !weld_module_compile("|| 1", wrong, error));
        CHECK(weld_error_code(error) == WELD_COMPILE_ERROR);
        CHECK(strstr(weld_error_message(error), bad[i][0]));
        weld_conf_free(wrong);
    }
}

static void null_handles_are_errors(void) {
    weld_module_t module = compile("|| 1");
    weld_value_t argument = weld_value_new(NULL);
    CHECK(!weld_module_run(NULL, context, argument, error) && weld_error_code(error));
    CHECK(!weld_module_run(module, NULL, argument, error) && weld_error_code(error));
    CHECK(!weld_module_run(module, context, NULL, error) && weld_error_code(error));
    CHECK(!weld_module_compile(NULL, conf, error) && !weld_module_compile("|| 1", NULL, NULL));
    CHECK(!weld_context_new(NULL) && weld_context_memory_usage(NULL) == -1);
    CHECK(!weld_conf_get(NULL, "key") && !weld_conf_get(conf, NULL));
    CHECK(weld_error_code(NULL) == WELD_UNKNOWN && weld_error_message(NULL));
    weld_conf_set(conf, NULL, NULL);
    weld_conf_free(NULL);
    weld_context_free(NULL);
    weld_module_free(NULL);
    weld_error_free(NULL);
    weld_value_free(argument);
    weld_module_free(module);
}

static void libraries_supply_functions(void) {
    weld_load_library("libm.so.6", error);
    CHECK(weld_error_code(error) == WELD_SUCCESS);
    weld_load_library("./absent.so", error);
    CHECK(weld_error_code(error) == WELD_COMPILE_ERROR);
    CHECK(strstr(weld_error_message(error), "absent.so"));
    CHECK(!weld_module_compile("|| cudf[absent_function, i32]()", conf, error));
    /* `time` stores its result through its one argument, as a `cudf` function does. */
    CHECK(*(int64_t *)run("|| cudf[time, i64]()", NULL) > 1000000000);
}

static void code_is_dumped(void) {
    char folder[] = "/tmp/weld-XXXXXX", path[64], text[64] = "";
    CHECK(mkdtemp(folder));
    weld_conf_set(conf, "weld.compile.dumpCode", "true");
    weld_conf_set(conf, "weld.compile.dumpCodeDir", folder);
    weld_conf_set(conf, "weld.compile.dumpCodeFilename", "code");
    weld_module_free(compile("|| 1 + 2"));
    weld_conf_set(conf, "weld.compile.dumpCode", "false");
    snprintf(path, sizeof path, "%s/code.weld", folder);
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(text, sizeof text, file) && strcmp(text, "|| 1 + 2") == 0);
    CHECK(!fclose(file) && !remove(path));
    snprintf(path, sizeof path, "%s/code-opt.weld", folder);
    CHECK(!remove(path) && !rmdir(folder));
}

int main(void) {
    for (int i = 0; i < ROWS; i++) counting[i] = i;
    weld_set_log_level(WELD_LOG_OFF);
    error = weld_error_new();
    conf = weld_conf_new();
    weld_conf_set(conf, "weld.optimization.sirOptimization", "true");
    weld_conf_set(conf, "some.other.key", "is ignored");
    context = weld_context_new(conf);
    CHECK(context);

    scalars_and_vectors();
    arrays_of_structs();
    wide_integers();
    a_dictionary_goes_back_in();
    faults_are_codes();
    a_context_counts_and_keeps_its_results();
    threads_share_a_module();
    bad_configurations_are_refused();
    null_handles_are_errors();
    libraries_supply_functions();
    code_is_dumped();

    weld_context_free(context);
    weld_conf_free(conf);
    weld_error_free(error);
    return 0;
}
