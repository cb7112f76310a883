package peer;

import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BiConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.TopicNameExtractor;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.state.Stores;

/** cmrelay's forwarding job in Kafka Streams. Its arguments are name=value; those without "peer." are Streams settings. */
public final class Main {
  public static void main(String[] args) {
    Properties settings = new Properties();
    Properties peer = new Properties();
    for (String arg : args) {
      String[] pair = arg.split("=", 2);
      (pair[0].startsWith("peer.") ? peer : settings).put(pair[0], pair[1]);
    }

    Routes routes = new Routes(new ConcurrentHashMap<>(), new ConcurrentHashMap<>());
    Topology topology = new Topology();
    addGlobal(topology, peer.getProperty("peer.subscriptions"), routes::putSubscription);
    addGlobal(topology, peer.getProperty("peer.routes"), routes::putRow);
    String common = peer.getProperty("peer.common");
    String deadLetters = peer.getProperty("peer.dead-letters");
    ProcessorSupplier<byte[], byte[], byte[], Forwarder.Copy> forwarder = () -> new Forwarder(routes, common, deadLetters);
    TopicNameExtractor<byte[], Forwarder.Copy> topicOf = (key, copy, context) -> copy.topic();
    Serializer<Forwarder.Copy> valueOf = (topic, copy) -> copy.value();
    topology
        .addSource("events", new ByteArrayDeserializer(), new ByteArrayDeserializer(), peer.getProperty("peer.source"))
        .addProcessor("forward", forwarder, "events")
        .addSink("copies", topicOf, new ByteArraySerializer(), valueOf, "forward");

    KafkaStreams streams = new KafkaStreams(topology, settings);
    streams.setStateListener((now, before) -> System.out.println("state " + now));
    // By default Streams stays in the group, and its partitions would wait for the session to time out.
    CloseOptions leave =
        CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP).withTimeout(Duration.ofSeconds(30));
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
    streams.start();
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
