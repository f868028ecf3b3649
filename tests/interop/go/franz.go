package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func serveFranz(broker string, r request) any {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	options := []kgo.Opt{
		kgo.SeedBrokers(broker), kgo.DisableClientMetrics(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	}
	member := []kgo.Opt{
		kgo.ConsumerGroup(r.Group), kgo.ConsumeTopics(r.Topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100 * time.Millisecond),
	}
	switch r.Action {
	case "produce":
		codec := kgo.ProducerBatchCompression(franzCodecs[*r.Settings["compression.type"]])
		return franzProduce(ctx, append(options, codec), r)
	case "consume":
		return franzConsume(ctx, append(options, member...), r)
	case "copy":
		return franzCopy(ctx, append(options, member...), r)
	}
	client := must(kgo.NewClient(options...))
	defer client.Close()
	return franzAdmin(ctx, kadm.NewClient(client), r)
}

func franzRecords(topic string, messages []message) (records []*kgo.Record) {
	for _, m := range messages {
		record := &kgo.Record{
			Topic: topic, Partition: m.Partition, Timestamp: time.UnixMilli(m.Timestamp),
			Key: m.Key, Value: m.Value,
		}
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: h.name, Value: h.value})
		}
		records = append(records, record)
	}
	return records
}

func franzPoll(ctx context.Context, poll func(context.Context) kgo.Fetches, count int) (all []message) {
	for len(all) < count {
		fetches := poll(ctx)
		check(fetches.Err())
		for _, r := range fetches.Records() {
			headers := []header{}
			for _, h := range r.Headers {
				headers = append(headers, header{h.Key, h.Value})
			}
			all = append(all, message{r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, headers})
		}
	}
	return all
}

func franzProduce(ctx context.Context, options []kgo.Opt, r request) (offsets []int64) {
	client := must(kgo.NewClient(options...))
	defer client.Close()
	records := franzRecords(r.Topic, r.Messages)
	check(client.ProduceSync(ctx, records...).FirstErr())
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

func franzConsume(ctx context.Context, options []kgo.Opt, r request) []message {
	client := must(kgo.NewClient(options...))
	defer client.Close()
	messages := franzPoll(ctx, client.PollFetches, r.Count)
	check(client.CommitUncommittedOffsets(ctx))
	return messages
}

func franzCopy(ctx context.Context, options []kgo.Opt, r request) any {
	session := must(kgo.NewGroupTransactSession(append(options, kgo.TransactionalID(r.Group))...))
	defer session.Close()
	messages := franzPoll(ctx, session.PollFetches, r.Count)
	check(session.Begin())
	check(session.ProduceSync(ctx, franzRecords(r.Target, messages)...).FirstErr())
	if must(session.End(ctx, kgo.TransactionEndTry(r.Commit))) != r.Commit {
		panic("the transaction was aborted")
	}
	return nil
}

func franzAdmin(ctx context.Context, admin *kadm.Client, r request) any {
	switch r.Action {
	case "create":
		must(admin.CreateTopic(ctx, r.Partitions, 1, r.Settings, r.Topic))
	case "list":
		return must(admin.ListTopics(ctx)).Names()
	case "describe":
		topic := must(admin.ListTopics(ctx, r.Topic))[r.Topic]
		check(topic.Err)
		found := description{len(topic.Partitions), map[string]string{}}
		for _, config := range must(admin.DescribeTopicConfigs(ctx, r.Topic))[0].Configs {
			if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
				found.Given[config.Key] = config.MaybeValue()
			}
		}
		return found
	case "alter":
		var changes []kadm.AlterConfig
		for name, value := range r.Settings {
			changes = append(changes, kadm.AlterConfig{Name: name, Value: value})
		}
		check(must(admin.AlterTopicConfigs(ctx, changes, r.Topic))[0].Err)
	case "grow":
		check(must(admin.UpdatePartitions(ctx, int(r.Partitions), r.Topic)).Error())
	case "trim":
		var before kadm.Offsets
		before.AddOffset(r.Topic, 0, r.Offset, -1)
		check(must(admin.DeleteRecords(ctx, before)).Error())
	case "delete":
		must(admin.DeleteTopic(ctx, r.Topic))
	case "groups":
		return must(admin.ListGroups(ctx)).Groups()
	case "committed":
		offsets := []int64{}
		for _, found := range must(admin.FetchOffsets(ctx, r.Group)).Sorted() {
			offsets = append(offsets, found.At)
		}
		return offsets
	case "delete_group":
		must(admin.DeleteGroup(ctx, r.Group))
	default:
		panic(r.Action)
	}
	return nil
}
