/* The functions that the tests call with `cudf`. The C compiler decides every layout. */

#include <stdbool.h>
#include <stdint.h>

#define VEC(T) struct { T *data; int64_t len; }

typedef VEC(int64_t) Longs;
typedef VEC(char) Text;
typedef struct { int8_t tag; double weight; struct { int32_t id; bool on; } inner; int16_t rank; } Item;
typedef VEC(Item) Items;
typedef struct { uint8_t size; Text name; } Named;
typedef struct { int8_t tag; __int128 amount; int8_t end; } Wide;

void answer(int32_t *out) { *out = 42; }

void nothing(void *out) { (void)out; }

void affine(const int64_t *x, const int64_t *k, int64_t *out) { *out = *x * *k + 1; }

/* More arguments than there are registers for. */
void every_scalar(const bool *a, const int8_t *b, const int16_t *c, const int32_t *d,
                  const int64_t *e, const uint8_t *f, const uint16_t *g, const uint32_t *h,
                  const uint64_t *i, const float *j, const double *k, double *out) {
    *out = (double)*a + *b + *c + *d + *e + *f + *g + *h + *i + *j + *k;
}

void flip(const Item *item, Item *out) {
    *out = (Item){-item->tag, item->weight / 2, {item->inner.id + 1, !item->inner.on}, -item->rank};
}

void address(const Longs *longs, uint64_t *out) { *out = (uintptr_t)longs->data; }

void tail(const Longs *longs, Longs *out) { *out = (Longs){longs->data + 1, longs->len - 1}; }

void weigh(const Items *items, double *out) {
    for (const Item *item = items->data; item < items->data + items->len; item++)
        *out += item->inner.on ? item->weight * item->tag : item->inner.id - item->rank;
}

/* The next call overwrites the result. */
void count_up(const int64_t *n, Longs *out) {
    static _Thread_local int64_t longs[1000];
    for (int64_t i = 0; i < *n; i++) longs[i] = *n + i;
    *out = (Longs){longs, *n};
}

void name_all(const void *argument, void *result) {
    static _Thread_local Named named[1000];
    const VEC(Text) *texts = argument;
    VEC(Named) *out = result;
    for (int64_t i = 0; i < texts->len; i++)
        named[i] = (Named){texts->data[i].len, texts->data[texts->len - 1 - i]};
    out->data = named;
    out->len = texts->len;
}

void same_items(const Items *items, Items *out) { *out = *items; }

void negative_length(Longs *out) { out->len = -1; }

void triple(const int8_t *tag, const Wide *wide, Wide *out) {
    *out = (Wide){wide->end, wide->amount * 3, *tag + wide->tag};
}

void deep_stack(const int64_t *x, int64_t *out) {
    volatile char page[400 << 10];
    for (unsigned i = 0; i < sizeof page; i += 1024) page[i] = (char)*x;
    *out = page[2048];
}
