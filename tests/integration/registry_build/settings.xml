<!-- Apicurio's POMs name further repositories. An empty folder stands in for them, so only the default one is asked. -->
<settings>
  <mirrors>
    <mirror>
      <id>empty</id>
      <mirrorOf>*,!central</mirrorOf>
      <url>file://${user.dir}/empty</url>
    </mirror>
  </mirrors>
</settings>
