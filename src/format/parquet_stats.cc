// A footer's statistics, merged over its row groups and put in Iceberg's form.
#include "format/parquet_adapter.hh"

#include <parquet/statistics.h>

#include <cmath>

namespace
{

// Row groups' bounds, as the values of a column.
struct candidates {
    value_form form;
    columns holder = {};
    column *values;

    explicit candidates(const parquet::schema::Node &node) : form(node)
    {
        vec_push(&holder, column{0, field_holds_bytes(&form.leaf)});
        values = holder.items;
    }
    candidates(const candidates &) = delete;
    ~candidates()
    {
        columns_free(&holder);
    }

    template <typename Typed> void add_as(const parquet::Statistics &found)
    {
        vec_reserve(&values->values, 2);
        form.put(values, static_cast<const Typed &>(found).min());
        form.put(values, static_cast<const Typed &>(found).max());
    }

    // False if they say nothing that Iceberg can use.
    bool add(const parquet::Statistics &found)
    try {
        switch (found.physical_type()) {
        case parquet::Type::BOOLEAN:
            return add_as<parquet::BoolStatistics>(found), true;
        case parquet::Type::INT32:
            return add_as<parquet::Int32Statistics>(found), true;
        case parquet::Type::INT64:
            return add_as<parquet::Int64Statistics>(found), true;
        case parquet::Type::FLOAT:
            return add_as<parquet::FloatStatistics>(found), !last_are_nan();
        case parquet::Type::DOUBLE:
            return add_as<parquet::DoubleStatistics>(found), !last_are_nan();
        case parquet::Type::BYTE_ARRAY:
            return add_as<parquet::ByteArrayStatistics>(found), true;
        case parquet::Type::FIXED_LEN_BYTE_ARRAY:
            return add_as<parquet::FLBAStatistics>(found), true;
        default:
            return false;
        }
    } catch (const parquet::ParquetException &) {
        return false;
    }

    double real(size_t at) const
    {
        return std::bit_cast<double>(values->values.items[at]);
    }

    bool last_are_nan() const
    {
        return std::isnan(real(values->values.count - 2)) ||
               std::isnan(real(values->values.count - 1));
    }

    bool is_less(size_t a, size_t b) const
    {
        if (form.leaf.type == TYPE_FLOAT || form.leaf.type == TYPE_DOUBLE)
            return real(a) < real(b);
        if (!values->holds_bytes)
            return values->values.items[a] < values->values.items[b];
        view first = column_bytes(values, a);
        view second = column_bytes(values, b);
        if (form.leaf.type == TYPE_DECIMAL && (first.data[0] ^ second.data[0]) >= 0x80)
            return first.data[0] >= 0x80;
        return view_compare(first, second) < 0;
    }

    view decimal_bound(size_t at, arena *arena) const
    {
        uint8_t wide[WIDE_DECIMAL_BYTES];
        decimal_widen(values->values.items[at], wide);
        view bytes = values->holds_bytes ? column_bytes(values, at) : view_of(wide, sizeof wide);
        while (bytes.size > 1 && bytes.data[0] == (bytes.data[1] >= 0x80 ? 0xff : 0))
            bytes = view_from(bytes, 1);
        return arena_copy(arena, bytes);
    }

    view bound(bool upper, arena *arena) const
    {
        size_t at = 0;
        for (size_t i = 1; i < values->values.count; i++)
            at = (upper ? is_less(at, i) : is_less(i, at)) ? i : at;
        field_type type = form.leaf.type;
        if (type == TYPE_DECIMAL)
            return decimal_bound(at, arena);
        if (values->holds_bytes)
            return arena_copy(arena, column_bytes(values, at));
        auto bits = static_cast<uint64_t>(values->values.items[at]);
        if (type == TYPE_FLOAT || type == TYPE_DOUBLE) {
            // Parquet's zero stands for both, and Iceberg orders them.
            double number = real(at) != 0 ? real(at) : upper ? 0.0 : -0.0;
            bits = type == TYPE_FLOAT ? std::bit_cast<uint32_t>(static_cast<float>(number))
                                      : std::bit_cast<uint64_t>(number);
        }
        bits = htole64(bits);
        bool is_narrow = type == TYPE_INT || type == TYPE_DATE || type == TYPE_FLOAT;
        return arena_copy(arena, view_of(&bits, type == TYPE_BOOLEAN ? 1 : is_narrow ? 4 : 8));
    }
};

} // namespace

column_stats parquet_footer_stats(const parquet::FileMetaData &metadata, int leaf, arena *arena)
{
    const parquet::schema::Node &node = *metadata.schema()->Column(leaf)->schema_node();
    column_stats stats = {.field_id = node.field_id(), .nans = -1};
    candidates bounds(node);
    bool bounded = true;
    for (int group = 0; group < metadata.num_row_groups(); group++) {
        auto chunk = metadata.RowGroup(group)->ColumnChunk(leaf);
        if (chunk->num_values() <= 0)
            continue;
        auto found = chunk->statistics();
        int64_t nulls = found && found->HasNullCount() ? found->null_count() : -1;
        if (__builtin_add_overflow(stats.values, chunk->num_values(), &stats.values))
            throw parquet::ParquetException("a column has too many values");
        bool counted = stats.nulls >= 0 && nulls >= 0 && nulls <= chunk->num_values();
        stats.nulls = counted ? stats.nulls + nulls : -1;
        if (nulls != chunk->num_values())
            bounded = bounded && found && found->HasMinMax() && bounds.add(*found);
    }
    if (bounded && bounds.values->values.count > 0) {
        stats.lower = bounds.bound(false, arena);
        stats.upper = bounds.bound(true, arena);
    }
    return stats;
}
