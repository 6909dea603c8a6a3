/* A survey's sample: what a file is, once it has been decoded or indexed. */
#include "worker/sample.h"

/* One pixel tells: whether a file is bad never depends on the part that is asked for. */
static bool check(struct sample *sample) {
    struct image_in_hand *in_hand = &sample->in_hand;
    sample->counts->cpu_decodes++;
    return image_decode(&in_hand->image, (struct rect){{0, 1}, {0, 1}}, &sample->worker->decoded,
                        &in_hand->pixels, sample->error);
}

uint64_t stage_facts(struct sample *sample) {
    const struct image *image = &sample->in_hand.image;
    const struct seek_index *index = sample->in_hand.index;
    int64_t *facts = (int64_t *)sample->space.bytes;
    if (index) {
        bool turned = sample->spec->exif && index->orientation > 4;
        facts[STOKER_FACT_FORMAT] = STOKER_FORMAT_JPEG;
        facts[STOKER_FACT_HEIGHT] = turned ? index->frame.width : index->frame.height;
        facts[STOKER_FACT_WIDTH] = turned ? index->frame.height : index->frame.width;
    } else {
        bool checks = sample->spec->survey == STOKER_SURVEY_CHECK;
        if (!sample_read_file(sample) || (checks && !check(sample)) ||
            !sample_check_size(sample, image->width, image->height))
            return NOT_STAGED;
        if (!checks && image->seekable && sample_column(sample)->kind == COLUMN_IMAGES)
            index = sample_build_index(sample);
        facts[STOKER_FACT_FORMAT] = image->kind;
        facts[STOKER_FACT_HEIGHT] = image->height;
        facts[STOKER_FACT_WIDTH] = image->width;
    }
    facts[STOKER_FACT_BYTES] = (int64_t)sample->in_hand.source.size;
    facts[STOKER_FACT_INDEXED] = index && index->state == SEEK_READY;
    return sample->space.output->finished_size;
}
