package peer;

import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.TopicNameExtractor;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.state.Stores;

/**
 * cmrelay's job in Kafka Streams: for synced clients if there is a topic of loads, and else for plain ones.
 * Its arguments are name=value; those without "peer." are Streams settings.
 */
public final class Main {
  private static final TopicNameExtractor<byte[], Forwarder.Copy> TOPIC_OF = (key, copy, context) -> copy.topic();
  private static final Serializer<Forwarder.Copy> VALUE_OF = (topic, copy) -> copy.value();

  public static void main(String[] args) {
    Properties settings = new Properties();
    Properties peer = new Properties();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      (pair[0].startsWith("peer.") ? peer : settings).put(pair[0], pair[1]);
    }

    Routes routes = new Routes(new ConcurrentHashMap<>(), new ConcurrentHashMap<>());
    Topology topology = peer.containsKey("peer.loads") ? synced(peer, routes) : plain(peer, routes);
    addGlobal(topology, peer.getProperty("peer.subscriptions"), routes::putSubscription);
    addGlobal(topology, peer.getProperty("peer.routes"), routes::putRow);

    KafkaStreams streams = new KafkaStreams(topology, settings);
    streams.setStateListener((now, before) -> System.out.println("state " + now));
    // By default Streams stays in the group, and its partitions would wait for the session to time out.
    CloseOptions leave =
        CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP).withTimeout(Duration.ofSeconds(30));
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
    streams.start();
  }

  private static Topology plain(Properties peer, Routes routes) {
    String common = peer.getProperty("peer.common");
    String deadLetters = peer.getProperty("peer.dead-letters");
    ProcessorSupplier<byte[], byte[], byte[], Forwarder.Copy> forwarder = () -> new Forwarder(routes, common, deadLetters);
    return new Topology()
        .addSource("events", new ByteArrayDeserializer(), new ByteArrayDeserializer(), peer.getProperty("peer.source"))
        .addProcessor("forward", forwarder, "events")
        .addSink("copies", TOPIC_OF, new ByteArraySerializer(), VALUE_OF, "forward");
  }

  /** The source's partitioner is not ours, so events are partitioned again. The loads must have as many partitions. */
  private static Topology synced(Properties peer, Routes routes) {
    Serde<byte[]> raw = Serdes.ByteArray();
    StreamsBuilder builder = new StreamsBuilder();
    builder.addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(Owner.STORE), Serdes.Bytes(), raw).withCachingEnabled());
    KStream<byte[], byte[]> events = builder.stream(peer.getProperty("peer.source"), Consumed.with(raw, raw));
    events.to(peer.getProperty("peer.common"), Produced.with(raw, raw));
    KStream<byte[], byte[]> loads = builder.stream(peer.getProperty("peer.loads"), Consumed.with(raw, raw));
    KStream<byte[], byte[]> byDevice =
        events.repartition(Repartitioned.with(raw, raw).withName("by-device").withNumberOfPartitions(Integer.parseInt(peer.getProperty("peer.partitions"))));
    String deadLetters = peer.getProperty("peer.dead-letters");
    Serde<Forwarder.Copy> copies = Serdes.serdeFrom(VALUE_OF, Forwarder.Copy::new);
    for (KStream<byte[], byte[]> input : List.of(loads, byDevice)) {
      ProcessorSupplier<byte[], byte[], byte[], Forwarder.Copy> owner = () -> new Owner(routes, deadLetters, input == loads);
      input.process(owner, Owner.STORE).to(TOPIC_OF, Produced.with(raw, copies));
    }
    return builder.build();
  }

  /** Rows go to plain maps, parsed once: a store would deserialise a row at each lookup. */
  private static void addGlobal(Topology topology, String topic, BiConsumer<String, byte[]> put) {
    ProcessorSupplier<String, byte[], Void, Void> loader =
        () ->
            new Processor<>() {
              @Override
              public void process(org.apache.kafka.streams.processor.api.Record<String, byte[]> row) {
                put.accept(row.key(), row.value());
              }
            };
    topology.addGlobalStore(
        Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore(topic), Serdes.String(), Serdes.ByteArray()).withLoggingDisabled(),
        topic + "-source", new StringDeserializer(), new ByteArrayDeserializer(), topic, topic + "-loader", loader);
  }
}
