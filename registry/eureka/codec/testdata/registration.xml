<?xml version="1.0"?>
<instance>
  <instanceId>café-1:cart:8080</instanceId>
  <hostName>localhost</hostName>
  <app>CART</app>
  <ipAddr>127.0.0.1</ipAddr>
  <status>UP</status>
  <overriddenstatus>UNKNOWN</overriddenstatus>
  <port enabled="true">8080</port>
  <securePort enabled="false">443</securePort>
  <countryId>1</countryId>
  <dataCenterInfo>
    <name>MyOwn</name>
  </dataCenterInfo>
  <leaseInfo>
    <renewalIntervalInSecs>30</renewalIntervalInSecs>
    <durationInSecs>90</durationInSecs>
  </leaseInfo>
  <metadata>
    <management.port>8080</management.port>
    <zone>zürich-a</zone>
    <build__id>7</build__id>
  </metadata>
  <homePageUrl>http://localhost:8080/</homePageUrl>
  <statusPageUrl>http://localhost:8080/actuator/info</statusPageUrl>
  <healthCheckUrl>http://localhost:8080/actuator/health</healthCheckUrl>
  <vipAddress>cart</vipAddress>
  <secureVipAddress>cart</secureVipAddress>
  <lastDirtyTimestamp>1700000000001</lastDirtyTimestamp>
</instance>
