#include "format/column.h"

void columns_for_schema(const struct schema *schema, struct columns *out)
{
    columns_free(out);
    vec_each(leaf, &schema->leaves)
        vec_push(out, (struct column){(*leaf)->id, type_is_bytes((*leaf)->type),
                                      (*leaf)->definition, (*leaf)->repetition});
}

void columns_clear(struct columns *columns)
{
    vec_each(column, columns)
        column->definitions.count = column->repetitions.count = column->values.count =
            column->bytes.size = 0;
}

void columns_free(struct columns *columns)
{
    vec_each(column, columns) {
        vec_free(&column->definitions);
        vec_free(&column->repetitions);
        vec_free(&column->values);
        buf_free(&column->bytes);
    }
    vec_free(columns);
}
