<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rollcall.interop</groupId>
  <artifactId>proxyless</artifactId>
  <version>0</version>

  <properties>
    <grpc.version>1.86.0</grpc.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.grpc</groupId>
      <artifactId>grpc-xds</artifactId>
      <version>${grpc.version}</version>
    </dependency>
  </dependencies>
</project>
