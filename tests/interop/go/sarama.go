package main

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"
)

func serveSarama(broker string, r request) any {
	brokers := []string{broker}
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Idempotent = true
	config.Net.MaxOpenRequests = 1
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.MaxWaitTime = 100 * time.Millisecond
	switch r.Action {
	case "produce":
		check(config.Producer.Compression.UnmarshalText([]byte(*r.Settings["compression.type"])))
		producer := must(sarama.NewSyncProducer(brokers, config))
		defer producer.Close()
		return saramaSend(producer, r.Topic, r.Messages)
	case "consume":
		return saramaConsume(brokers, config, r)
	case "copy":
		return saramaCopy(brokers, config, r)
	}
	admin := must(sarama.NewClusterAdmin(brokers, config))
	defer admin.Close()
	return saramaAdmin(admin, r)
}

func saramaEncoder(bytes latin) sarama.Encoder {
	if bytes == nil {
		return nil
	}
	return sarama.ByteEncoder(bytes)
}

func saramaSend(producer sarama.SyncProducer, topic string, messages []message) (offsets []int64) {
	var records []*sarama.ProducerMessage
	for _, m := range messages {
		record := &sarama.ProducerMessage{
			Topic: topic, Partition: m.Partition, Timestamp: time.UnixMilli(m.Timestamp),
			Key: saramaEncoder(m.Key), Value: saramaEncoder(m.Value),
		}
		for _, h := range m.Headers {
			record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte(h.name), Value: h.value})
		}
		records = append(records, record)
	}
	check(producer.SendMessages(records))
	for _, record := range records {
		offsets = append(offsets, record.Offset)
	}
	return offsets
}

// Collects messages from each claim, and ends the session once it has enough.
type collector struct {
	sync.Mutex
	messages []message
	wanted   int
	marks    bool
	finish   context.CancelFunc
}

func (*collector) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*collector) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *collector) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		headers := []header{}
		for _, h := range m.Headers {
			headers = append(headers, header{string(h.Key), h.Value})
		}
		if c.marks {
			session.MarkMessage(m, "")
		}
		c.Lock()
		c.messages = append(c.messages, message{m.Partition, m.Offset, m.Timestamp.UnixMilli(), m.Key, m.Value, headers})
		if len(c.messages) >= c.wanted {
			c.finish()
		}
		c.Unlock()
	}
	return nil
}

func saramaConsume(brokers []string, config *sarama.Config, r request) []message {
	ctx, finish := context.WithTimeout(context.Background(), time.Minute)
	defer finish()
	group := must(sarama.NewConsumerGroup(brokers, r.Group, config))
	handler := &collector{wanted: r.Count, marks: r.Action == "consume", finish: finish}
	check(group.Consume(ctx, []string{r.Topic}, handler))
	check(group.Close())
	return handler.messages
}

func saramaCopy(brokers []string, config *sarama.Config, r request) any {
	messages := saramaConsume(brokers, config, r)
	config.Producer.Transaction.ID = r.Group
	producer := must(sarama.NewSyncProducer(brokers, config))
	defer producer.Close()
	check(producer.BeginTxn())
	saramaSend(producer, r.Target, messages)
	for _, m := range messages {
		read := &sarama.ConsumerMessage{Topic: r.Topic, Partition: m.Partition, Offset: m.Offset}
		check(producer.AddMessageToTxn(read, r.Group, nil))
	}
	if r.Commit {
		check(producer.CommitTxn())
	} else {
		check(producer.AbortTxn())
	}
	return nil
}

func saramaDescribe(admin sarama.ClusterAdmin, name string) description {
	topic := must(admin.DescribeTopics([]string{name}))[0]
	if topic.Err != sarama.ErrNoError {
		panic(topic.Err)
	}
	found := description{len(topic.Partitions), map[string]string{}}
	resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: name}
	for _, config := range must(admin.DescribeConfig(resource)) {
		if config.Source == sarama.SourceTopic {
			found.Given[config.Name] = config.Value
		}
	}
	return found
}

func saramaAdmin(admin sarama.ClusterAdmin, r request) any {
	switch r.Action {
	case "create":
		plan := sarama.TopicDetail{NumPartitions: r.Partitions, ReplicationFactor: 1, ConfigEntries: r.Settings}
		check(admin.CreateTopic(r.Topic, &plan, false))
	case "list":
		return slices.Sorted(maps.Keys(must(admin.ListTopics())))
	case "describe":
		return saramaDescribe(admin, r.Topic)
	case "alter":
		changes := map[string]sarama.IncrementalAlterConfigsEntry{}
		for name, value := range r.Settings {
			changes[name] = sarama.IncrementalAlterConfigsEntry{Value: value}
		}
		check(admin.IncrementalAlterConfig(sarama.TopicResource, r.Topic, changes, false))
	case "grow":
		check(admin.CreatePartitions(r.Topic, r.Partitions, nil, false))
	case "trim":
		check(admin.DeleteRecords(r.Topic, map[int32]int64{0: r.Offset}))
	case "delete":
		check(admin.DeleteTopic(r.Topic))
	case "groups":
		return slices.Sorted(maps.Keys(must(admin.ListConsumerGroups())))
	case "committed":
		offsets := []int64{}
		found := must(admin.ListConsumerGroupOffsets(r.Group, nil))
		for p := int32(0); found.GetBlock(r.Topic, p) != nil; p++ {
			offsets = append(offsets, found.GetBlock(r.Topic, p).Offset)
		}
		return offsets
	case "delete_group":
		check(admin.DeleteConsumerGroup(r.Group))
	default:
		panic(r.Action)
	}
	return nil
}
