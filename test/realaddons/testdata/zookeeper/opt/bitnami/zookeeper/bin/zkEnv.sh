JAVA=java
# Compiling less saves most of the CPU that a start takes.
JVMFLAGS="$JVMFLAGS -XX:TieredStopAtLevel=1 -Dorg.slf4j.simpleLogger.showDateTime=true"
for jar in zookeeper zookeeper-jute commons-cli commons-io metrics-core snappy-java slf4j-{api,simple} servlet-api \
	jackson-{annotations,core,databind} jetty9-{http,io,security,server,servlet,util} netty-{buffer,common,handler,transport}; do
	CLASSPATH=$CLASSPATH:/opt/bitnami/zookeeper/lib/$jar.jar
done
