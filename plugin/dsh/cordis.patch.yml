- insert:
    - id: kimi-mcp
      name: '@deepseek-ai/dsh-mcp-client'
      config:
        serverName: kimi
        transport: stdio
        # `baseUrl` is the profile into which this package is linked.
        command: !!js "process.getBuiltinModule('node:url').fileURLToPath(new URL('node_modules/kimi-companion-dsh/launch', baseUrl))"
        args: [mcp, --brief, --detach-after, 55m]
        toolCallTimeoutMs: 3600000
        # The host would withhold these.
        env: !!js "Object.fromEntries(Object.entries(process.env).filter(([name]) => ['DSH_PERMISSION_MODE', 'KIMI_API_KEY'].includes(name)))"
