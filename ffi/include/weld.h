/* Weld's C API, as libspelter provides it. docs/weld-api.md has the configuration keys.
 *
 * Values are laid out as C would: a bool is one byte, an i128 is __int128, a struct has natural
 * padding, a vec[T] is struct { T *data; int64_t len; }, and a dictionary is one opaque pointer.
 *
 * Any handle or string may be NULL. That is an error, or does nothing if no error can be given. */

#ifndef WELD_H
#define WELD_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct WeldConf *weld_conf_t;
typedef struct WeldContext *weld_context_t;
typedef struct WeldError *weld_error_t;
typedef struct WeldModule *weld_module_t;
typedef struct WeldValue *weld_value_t;

typedef uint64_t WeldRuntimeErrno;
enum {
    WELD_SUCCESS = 0,
    WELD_CONFIGURATION_ERROR = 1, /* never given */
    WELD_LOAD_LIBRARY_ERROR = 2,  /* never given */
    WELD_COMPILE_ERROR = 3,       /* also for a bad configuration or library, as in Weld */
    WELD_ARRAY_OUT_OF_BOUNDS = 4,
    WELD_BAD_ITERATOR_LENGTH = 5,
    WELD_MISMATCHED_ZIP_SIZE = 6,
    WELD_OUT_OF_MEMORY = 7,
    WELD_RUN_NOT_FOUND = 8, /* never given */
    WELD_UNKNOWN = 9,       /* all else, such as a division by zero or a null handle */
    WELD_DESERIALIZATION_ERROR = 10,
    WELD_KEY_NOT_FOUND_ERROR = 11,
    WELD_ASSERTION_ERROR = 12
};

typedef uint64_t WeldLogLevel;
enum {
    WELD_LOG_OFF = 0,
    WELD_LOG_ERROR = 1,
    WELD_LOG_WARN = 2,
    WELD_LOG_INFO = 3,
    WELD_LOG_DEBUG = 4,
    WELD_LOG_TRACE = 5
};

weld_conf_t weld_conf_new(void);
/* NULL if the key is not set. The string lasts until the key is set again or `conf` is freed. */
const char *weld_conf_get(weld_conf_t conf, const char *key);
/* Copies both strings. The value is checked when a module or a context is made. */
void weld_conf_set(weld_conf_t conf, const char *key, const char *value);
void weld_conf_free(weld_conf_t conf);

/* A context owns the results of its runs. NULL if the configuration is not valid. */
weld_context_t weld_context_new(weld_conf_t conf);
/* The bytes of those results, or -1 for NULL. */
int64_t weld_context_memory_usage(weld_context_t context);
/* The results are freed once every reference to the context and every value from it is. */
void weld_context_free(weld_context_t context);

/* Borrows `data`, which is never written. */
weld_value_t weld_value_new(const void *data);
void *weld_value_data(weld_value_t value);
/* The number of the run that made the value, or -1 for the caller's own. */
int64_t weld_value_run(weld_value_t value);
/* A new reference to be freed, or NULL for the caller's own value. */
weld_context_t weld_value_context(weld_value_t value);
void weld_value_free(weld_value_t value);

/* NULL on error. */
weld_module_t weld_module_compile(const char *code, weld_conf_t conf, weld_error_t error);
/* `argument` points to one struct of all the parameters in order. NULL on error. Any number of
 * threads may run one module at once. */
weld_value_t weld_module_run(weld_module_t module_, weld_context_t context, weld_value_t argument,
                             weld_error_t error);
/* Results stay valid. */
void weld_module_free(weld_module_t module_);

/* Each call that is given an error handle sets it, on success too. */
weld_error_t weld_error_new(void);
WeldRuntimeErrno weld_error_code(weld_error_t error);
/* The string lasts until the handle is next used or freed. */
const char *weld_error_message(weld_error_t error);
void weld_error_free(weld_error_t error);

/* Lets the modules that are compiled from now on call the library's functions with `cudf`. */
void weld_load_library(const char *filename, weld_error_t error);
/* Logs go to stderr. The level starts as WELD_LOG_OFF. */
void weld_set_log_level(WeldLogLevel level);

#ifdef __cplusplus
}
#endif

#endif
