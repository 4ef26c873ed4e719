import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Casts three votes with Kafka's own client, then prints the thread's rankings until they show. */
public class Example {
  record Vote(String thread, String comment, String voter, int vote, long version) {}

  static final String BROKERS = System.getenv().getOrDefault("BETARANK_BROKERS", "127.0.0.1:9092");
  static final String PREFIX = System.getenv().getOrDefault("BETARANK_PREFIX", "betarank");
  static final String THREAD = "hello-java";
  static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    long now = System.currentTimeMillis();
    var votes = List.of(
        new Vote(THREAD, "first", "u1", 1, now),
        new Vote(THREAD, "first", "u2", -1, now),
        new Vote(THREAD, "second", "u1", 1, now));
    cast(votes);
    printRankings(votes.size());
  }

  static void cast(List<Vote> votes) throws Exception {
    Map<String, Object> settings = Map.of("bootstrap.servers", BROKERS);
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      for (var vote : votes) {
        producer.send(new ProducerRecord<>(PREFIX + ".votes", THREAD, JSON.writeValueAsString(vote))).get();
      }
    }
  }

  static void printRankings(int votes) throws Exception {
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", BROKERS,
        "auto.offset.reset", "earliest",
        "isolation.level", "read_committed",
        "allow.auto.create.topics", false);
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      var partitions = consumer.partitionsFor(PREFIX + ".rankings").stream();
      consumer.assign(partitions.map(p -> new TopicPartition(p.topic(), p.partition())).toList());
      while (true) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (!THREAD.equals(record.key()) || record.value() == null) continue; // Null: the group is now empty.
          var line = new StringJoiner(", ");
          long counted = 0;
          for (var row : JSON.readTree(record.value()).get("comments")) {
            long up = row.get("up").asLong(), down = row.get("down").asLong();
            line.add(row.get("comment").asText() + " +" + up + " -" + down);
            counted += up + down;
          }
          System.out.println(line);
          if (counted >= votes) return;
        }
      }
    }
  }
}
