/* variants.h: which variant of a program serves a launch, and what each one is tuned for.
 *
 * Geometry depends most on how many rows there are (the batch) and on how long a reduction is (the length),
 * so a launch has a class for each. A variant's id stands for the two classes and two flags.
 */
#ifndef WF_RUNTIME_VARIANTS_H
#define WF_RUNTIME_VARIANTS_H

#include "base/target.h"
#include "jit/size.h"

/* Program files hold these numbers. A trace whose batch or length is fixed has only the class "any". */
enum { WF_BATCH_ANY, WF_BATCH_TINY, WF_BATCH_MIDDLE, WF_BATCH_LARGE, WF_BATCH_HUGE, WF_BATCH_CLASSES };
enum { WF_LENGTH_ANY, WF_LENGTH_CLASSES = 6 };
enum { WF_VARIANT_INDEX64 = 1, WF_VARIANT_UNALIGNED = 2, WF_VARIANTS_PER_CLASS = 4 };
enum { WF_VARIANT_IDS = WF_LENGTH_CLASSES * WF_BATCH_CLASSES * WF_VARIANTS_PER_CLASS };

/* The flags are added to this. */
static inline int wf_variant_id(int batch, int length)
{
    return (length * WF_BATCH_CLASSES + batch) * WF_VARIANTS_PER_CLASS;
}
static inline int wf_batch_class_of(int id) { return id / WF_VARIANTS_PER_CLASS % WF_BATCH_CLASSES; }
static inline int wf_length_class_of(int id) { return id / WF_VARIANTS_PER_CLASS / WF_BATCH_CLASSES; }

/* The part of a signature that chooses a variant. */
typedef struct {
    wf_size extent;                    /* of the largest dynamic tensor, in bytes */
    uint64_t batch_dims, length_dims;  /* a bit for each dim of the product; no dim is in both */
    int64_t batch_ends[WF_BATCH_HUGE]; /* the largest batch of each class; huge has no end */
} wf_variant_rule;

typedef struct wf_signature wf_signature;

/* The dims' defaults, with 1 for 0. */
void wf_default_dims(const wf_signature *signature, int64_t dims[WF_MAX_DIMS]);
/* Sets `batch_ends`, once the rest of the signature is known. */
void wf_bound_batch_classes(wf_signature *signature);
/* For aligned pointers. `values` are those of the signature's rows at these dims. */
int wf_choose_variant(const wf_signature *signature, const int64_t *dims, const int64_t *values);
/* The dims that a variant is tuned for. They depend on the trace alone, never on a launch, so a result's bits
 * do not depend on which launch came first. */
void wf_typical_dims(const wf_signature *signature, int id, int64_t dims[WF_MAX_DIMS]);
/* Moves those dims to the smallest batch and the longest length of the variant's classes. */
void wf_make_dims_thinnest(const wf_signature *signature, int id, int64_t dims[WF_MAX_DIMS]);
/* The corners of a range of dims: for each pair of classes, the smallest and the largest dims that the range
 * has in it. Between them they meet the range's variants. Where it has none, a corner falls in other classes.
 */
enum { WF_RANGE_CORNERS = 2 * (WF_BATCH_CLASSES - 1) * (WF_LENGTH_CLASSES - 1) };
void wf_range_corner(const wf_signature *signature, const int64_t *least, const int64_t *most, int corner,
                     int64_t dims[WF_MAX_DIMS]);
/* Whether any launch can ask for the variant. */
bool wf_variant_exists(const wf_signature *signature, const wf_target *target, int id);
const char *wf_variant_name(int id);

#endif
