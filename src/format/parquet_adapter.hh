// What the parts of the Parquet adapter share.
#pragma once

// Outside the block below, which they would otherwise be first included from.
#include <cstdlib>
#include <cstring>

extern "C" {
#include "format/parquet.h"
}

#include <arrow/memory_pool.h>
#include <arrow/status.h>
#include <parquet/exception.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include <bit>
#include <exception>

// malloc keeps freed pages for the next block. Arrow's own allocator gives them back to the kernel.
inline arrow::MemoryPool *memory_pool()
{
    return arrow::system_memory_pool();
}

// Carries a failure of our sink or source through libparquet, which keeps only its text.
struct io_failure {
    struct error err = {};

    arrow::Status check(enum status status) const
    {
        return status == OK ? arrow::Status::OK() : arrow::Status::IOError(err.message);
    }

    template <typename Work> enum status guard(enum status otherwise, struct error *out, Work work)
    {
        err.code = OK;
        try {
            work();
            return OK;
        } catch (const std::exception &exception) {
            if (err.code != OK)
                return error_set(out, err.code, "%s", err.message);
            return error_set(out, otherwise, "Parquet: %s", exception.what());
        }
    }
};

// In parquet_schema.cc.
parquet::schema::NodePtr parquet_node_of(const field *field);
void parquet_add_fields(const parquet::schema::GroupNode &group, field *parent);

// How a leaf's physical values become those of format/column.h.
struct value_form {
    field leaf = {}; // only its type, precision and scale
    int64_t multiplier = 1;
    int64_t divisor = 1;
    bool is_unsigned = false;

    explicit value_form(const parquet::schema::Node &node);

    void put(column *out, view bytes) const
    {
        if (leaf.type != TYPE_DECIMAL)
            return column_put_bytes(out, bytes, false);
        if (bytes.size == 0)
            throw parquet::ParquetException("a decimal has no bytes");
        uint8_t wide[WIDE_DECIMAL_BYTES];
        size_t size = MIN(bytes.size, sizeof wide);
        memset(wide, bytes.data[0] >= 0x80 ? 0xff : 0, sizeof wide);
        memcpy(wide + sizeof wide - size, bytes.data + bytes.size - size, size);
        uint64_t low;
        memcpy(&low, wide + sizeof low, sizeof low);
        if (out->holds_bytes)
            column_put_bytes(out, view_of(wide, sizeof wide), false);
        else
            column_put_number(out, static_cast<int64_t>(be64toh(low)));
    }
    void put(column *out, const parquet::ByteArray &value) const
    {
        put(out, view_of(value.ptr, value.len));
    }
    void put(column *out, const parquet::FixedLenByteArray &value) const
    {
        put(out, view_of(value.ptr, static_cast<size_t>(length)));
    }
    void put(column *out, const parquet::Int96 &value) const
    {
        parquet::DecodedInt96 decoded = parquet::DecodeInt96Timestamp(value);
        add(out, static_cast<int64_t>(decoded.days_since_epoch * parquet::kMicrosecondsPerDay +
                                      decoded.nanoseconds / 1000));
    }
    void put(column *out, double value) const
    {
        add(out, std::bit_cast<int64_t>(value));
    }
    void put(column *out, bool value) const
    {
        add(out, value);
    }
    void put(column *out, int32_t value) const
    {
        add(out, is_unsigned ? static_cast<uint32_t>(value) : value * multiplier);
    }
    void put(column *out, int64_t value) const
    {
        if (__builtin_mul_overflow(value, multiplier, &value) || (is_unsigned && value < 0))
            throw parquet::ParquetException("a value is out of the range of its Iceberg type");
        add(out, divisor == 1 ? value : value / divisor - (value % divisor < 0));
    }

  private:
    int length = 0;

    // The caller has reserved the room.
    static void add(column *out, int64_t value)
    {
        out->values.items[out->values.count++] = value;
    }
};

// In parquet_stats.cc: a leaf's statistics, over all row groups.
column_stats parquet_footer_stats(const parquet::FileMetaData &metadata, int leaf, arena *arena);
